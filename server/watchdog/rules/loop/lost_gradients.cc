// Gradients are worked out, and are gone before an optimizer uses them.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::lost_gradients {

// More than a job that skips its bad batches drops.
constexpr double kManyDiscarded = 0.4;

// As under sharpness-aware minimisation, which drops its first gradient on purpose.
struct Repeats {
  uint64_t last_batch = 0;
  bool has_repeated = false;
};

void OnReport(const Context& context, const ReportEvent& event) {
  Repeats& repeats = context.WriterState<Repeats>();
  for (const uint64_t batch : event.report.of_step().batches()) {
    repeats.has_repeated |= std::exchange(repeats.last_batch, batch) == batch;
  }
}

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  const bool were_zeroed = audit.has_update_norm() && audit.update_norm() == 0 &&
                           audit.backward_norm() > 0 && std::isfinite(audit.backward_norm());
  if (audit.cleared().share() > 0.99 || were_zeroed) {
    return context.Suspect(
        event, {"share of the gradients", 1},
        {"cleared_gradients",
         "Gradients are cleared between the backward pass and the update, so no step uses them.",
         {were_zeroed ? absl::StrCat("Their norm was ", Brief(audit.backward_norm()),
                                     " after the backward pass, and 0 in the update.")
                      : absl::StrCat(Listed(audit.cleared(), "weight"),
                                     " got a gradient, and had none when the optimizer ran.")},
         "Call `zero_grad()` before the backward pass or after `step()`, and not between them.",
         &audit.update_at()});
  }
  const bool has_updates = !audit.optimizer().name().empty() && audit.unoptimized().share() < 1;
  if (audit.discarded_share() >= kManyDiscarded && has_updates &&
      !context.WriterState<Repeats>().has_repeated) {
    return context.Suspect(
        event, {"share of the backward passes", audit.discarded_share(), kManyDiscarded},
        {"discarded_gradients",
         "Gradients are cleared while they should be accumulating, so most batches teach nothing.",
         {absl::StrCat(Percent(audit.discarded_share()),
                       " of the backward passes were cleared before any update.")},
         "Call `zero_grad()` only when the optimizer steps, and not for each microbatch.",
         &audit.backward_at()});
  }
  if (audit.has_update_norm() && !audit.optimizer().name().empty()) context.Pass(event);
}

const RuleType kRule = {.name = "lost_gradients",
                        .troubles = kStuck,
                        .tells = Tells::kCause,
                        .patience = 3,
                        .on_report = OnReport,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::lost_gradients
