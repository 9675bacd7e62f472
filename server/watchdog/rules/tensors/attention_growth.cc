// The largest attention logit has grown to `limit`.

#include <limits>

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::attention_growth {

// Some pretrained models have large ones from the start.
constexpr double kLeastGrowth = 4;

struct Lowest {
  double logit = std::numeric_limits<double>::infinity();
  int64_t step = 0;
};

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  const double logit = audit.attention_logit();
  if (!(logit > 0) || !std::isfinite(logit)) return;
  Lowest& lowest = context.WriterState<Lowest>();
  if (logit < lowest.logit) lowest = {logit, event.step};
  if (logit < context.limit() || logit < kLeastGrowth * lowest.logit) return context.Pass(event);
  context.Suspect(
      event, {"attention logit", logit, context.limit(), lowest.logit},
      {"attention_growth",
       absl::StrCat("Attention logits keep growing", audit.attention_module().empty() ? "" : " in ",
                    Shown(audit.attention_module()), ", which tends to end in divergence."),
       {absl::StrCat("The largest that was seen grew from ", Brief(lowest.logit), " at step ",
                     Grouped(lowest.step), " to ", Brief(logit), ".")},
       "Normalise the queries and keys, cap the logits, or lower the learning rate."});
}

const RuleType kRule = {.name = "attention_growth",
                        .troubles = kUnsteady,
                        .tells = Tells::kCause,
                        .limit = 1000,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::attention_growth
