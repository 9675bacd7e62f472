// An optimizer begins with no state in the middle of a training.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::lost_optimizer_state {

// A job that counts samples begins above 0 too.
constexpr double kLeastStepsBefore = 10;

struct State {
  // The index and the step of the audit that saw it begin.
  std::optional<std::pair<uint64_t, int64_t>> began;
  uint32_t replacements = 0;
};

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  State& state = context.WriterState<State>();
  const v1::OptimizerAudit& optimizer = audit.optimizer();
  if (optimizer.name().empty()) return;
  std::string seen;
  if (std::exchange(state.replacements, optimizer.replacements()) < optimizer.replacements()) {
    seen = absl::StrCat("It has begun afresh ", Counted(optimizer.replacements(), "time"),
                        " on weights that it had been training.");
  } else if (const auto began = std::exchange(state.began, std::nullopt); began.has_value()) {
    const auto [index, step] = *began;
    const double stride =
        StepsBetween(step, event.step) / static_cast<double>(event.report.index() - index);
    const double before = static_cast<double>(step) / stride - static_cast<double>(index);
    const bool is_resumed = optimizer.is_resumed() || context.history.resumed_after.has_value();
    if (before >= kLeastStepsBefore && (stride > 0 || is_resumed)) {
      seen = absl::StrCat("It had no state at its first update, although the job was at step ",
                          Grouped(step), ".");
    }
  } else if (optimizer.is_new() && event.report.index() <= kLeastStepsBefore) {
    state.began = {event.report.index(), event.step};
  }
  if (seen.empty()) return context.Pass(event);
  context.Suspect(event, {"updates remembered", 0},
                  {"lost_optimizer_state",
                   absl::StrCat(Shown(optimizer.name()), " has lost its state in mid-training."),
                   {seen},
                   "Make the optimizer once. Save its `state_dict()` with the model's, and load "
                   "both to resume.",
                   &audit.update_at()});
}

const RuleType kRule = {.name = "lost_optimizer_state",
                        .troubles = kUnsteady,
                        .tells = Tells::kCause,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::lost_optimizer_state
