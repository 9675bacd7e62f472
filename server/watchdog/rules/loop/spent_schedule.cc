// The learning rate has been at most `limit` times its peak for `patience` steps, and for a fifth
// of all steps.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::spent_schedule {

struct State {
  double peak = 0;
  // The first step of those in which it has been spent.
  std::optional<std::pair<uint64_t, int64_t>> since;
  double rate = 0;
};

void OnReport(const Context& context, const ReportEvent& event) {
  if (!event.report.of_step().has_learning_rate()) return;
  State& state = context.WriterState<State>();
  state.rate = event.report.of_step().learning_rate();
  state.peak = std::max(state.peak, state.rate);
  if (!(state.rate <= context.limit() * state.peak)) {
    state.since.reset();
  } else if (!state.since.has_value()) {
    state.since = {event.report.index(), event.step};
  }
}

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  const State& state = context.WriterState<State>();
  if (!state.since.has_value()) return context.Pass(event);
  const auto [first_index, first_step] = *state.since;
  const uint64_t steps = event.report.index() - first_index;
  if (steps < context.patience() || steps < first_index / 4) return;
  Finding* found =
      context.Fail(event, {"learning rate", state.rate, context.limit() * state.peak, state.peak});
  if (found == nullptr) return;
  const v1::OptimizerAudit& optimizer = audit.optimizer();
  const bool is_hasty = optimizer.schedule_steps() > optimizer.updates() + optimizer.updates() / 2;
  Diagnosis cause = {
      "spent_schedule",
      "The learning rate has run out while training goes on.",
      {absl::StrCat("It fell from ", Brief(state.peak), " to ", Brief(state.rate),
                    ", and has been spent since step ", Grouped(first_step), "."),
       is_hasty
           ? absl::StrCat("Its scheduler has stepped ", Counted(optimizer.schedule_steps(), "time"),
                          " in ", Counted(optimizer.updates(), "update"), ".")
           : ""},
      is_hasty ? "Step the scheduler once for each update, and not for each microbatch or rank."
               : "Make the schedule as long as the run, in the unit in which it is stepped.",
      &audit.update_at()};
  if (state.peak == 0) {
    cause = {"zero_learning_rate",
             "The learning rate has been 0 from the start.",
             {absl::StrCat("It was 0 in all of ", Counted(steps, "update"), ".")},
             "Give the optimizer a rate above 0, and call `scheduler.step()` if it has a warm-up.",
             &audit.update_at()};
  }
  found->Blame(cause.ToCause());
}

const RuleType kRule = {.name = "spent_schedule",
                        .troubles = kStuck,
                        .tells = Tells::kCause,
                        .limit = 1e-4,
                        .greatest_limit = 1,
                        .patience = 15,
                        .on_report = OnReport,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::spent_schedule
