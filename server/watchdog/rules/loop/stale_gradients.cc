// Weights are updated with gradients that earlier updates have already used.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::stale_gradients {

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  if (!audit.has_stale()) return;
  const v1::Some& stale = audit.stale();
  if (stale.count() == 0) return context.Pass(event);
  context.Suspect(
      event, {"share of the weights looked at", stale.share()},
      {"stale_gradients",
       "Gradients are not cleared between updates, so each update also applies all earlier ones.",
       {absl::StrCat("The backward pass found a gradient from an earlier step in ",
                     Listed(stale, "weight"), ".")},
       "Call `optimizer.zero_grad()` once in each step, before its first backward pass.",
       &audit.backward_at()});
}

const RuleType kRule = {.name = "stale_gradients",
                        .troubles = kUnsteady | kStuck,
                        .tells = Tells::kCause,
                        .patience = 3,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::stale_gradients
