// After `patience` steps, a training loss is no different in the latter half of its steps from
// what it was in their first quarter, and its noise is too small to hide a gain of `limit`.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::plateau {

// What each step counts for, if the job logs once an epoch.
constexpr double kStepsOfAnEpoch = 25;
constexpr double kLeastPoints = 10;
constexpr double kStandardErrors = 2.5;

struct State {
  bool is_flat = false;
  double early = 0;
  double late = 0;
  // In Parts.
  bool is_counted = false;
};

// How many of the writer's losses that are no total are flat.
struct Parts {
  size_t flat = 0;
};

State Review(const Context& context, const LossEvent& loss) {
  const LossTrend& trend = loss.trend;
  const ScalarCensus& census = context.history.census;
  const double steps = trend.steps() * (census.LogsEpochs(loss.role) ? kStepsOfAnEpoch : 1);
  const bool is_warming_up = census.warming_step() > loss.step / 2;
  // Of a curve that was taken up late, the early part is missing.
  const bool is_whole = trend.steps() >= 3.0 * trend.first_step();
  // From a sixteenth to a quarter of its steps, and from a half on.
  const LossTrend::Moments early = trend.Windows(8, 4);
  const LossTrend::Moments late = trend.Windows(2, 0);
  const double points = early.count + late.count;
  if (steps < context.patience() || is_warming_up || !is_whole || early.count == 0 ||
      late.count == 0 || points < kLeastPoints || late.mean() == 0) {
    return {};
  }
  const double variance = (early.squared_deviations() + late.squared_deviations()) / (points - 2);
  const double error = std::sqrt(variance * (1 / early.count + 1 / late.count));
  const double gain = early.mean() - late.mean();
  const double most_gained = std::abs(gain) + kStandardErrors * error;
  // A young run has had less time to gain. And a gain that stands out of the noise is slow
  // learning, unless it is next to nothing.
  const double due = context.limit() * std::min(1.0, steps / (4.0 * context.patience())) /
                     (gain > kStandardErrors * error ? 2 : 1);
  const bool has_learnt_all = late.mean() > 0 && late.mean() < trend.start() / 100;
  return {most_gained < due * std::abs(early.mean()) && !has_learnt_all, early.mean(), late.mean()};
}

void OnLoss(const Context& context, const LossEvent& loss) {
  if (!loss.trend.has_new_window() && !context.episodes.MayBeOpen(context.rule)) return;
  State& state = context.SeriesState<State>(loss, loss.slot);
  Parts& parts = context.WriterState<Parts>();
  const bool is_part = loss.role == ScalarRole::kTrainingLoss;
  if (loss.trend.has_new_window()) {
    parts.flat -= std::exchange(state.is_counted, false);
    state = Review(context, loss);
    parts.flat += state.is_counted = is_part && state.is_flat;
  }
  // One of several may stand still while the others fall.
  const bool others_move = is_part && parts.flat < context.history.census.count(loss.role);
  if (!state.is_flat || !context.Covers(!others_move)) return context.Pass(loss);
  if (!loss.trend.has_new_window()) return;
  if (Finding* found = context.Fail(loss, {"mean value", state.late, 0, state.early})) {
    found->Say(Shown(loss.name), " is not improving: it is about ", Brief(state.late), " ",
               Place(*found), ", and was ", Brief(state.early),
               " in the first quarter of its steps.");
  }
}

const RuleType kRule = {.name = "plateau",
                        .per_series = true,
                        .troubles = kStuck,
                        .limit = 0.02,
                        .greatest_limit = 1,
                        .patience = 500,
                        .on_loss = OnLoss};

}  // namespace outfeed::watchdog::plateau
