// A training loss stays at exactly 0 without having come down to it, and nothing beside it moves.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::zero_loss {

struct State {
  Streak zeros;
  uint32_t points = 0;
  // The most in a row that it has come back from.
  uint32_t most_points = 0;
  bool has_converged = false;
  uint64_t signs_of_life = 0;
};

void OnLoss(const Context& context, const LossEvent& loss) {
  const LossTrend& trend = loss.trend;
  if (loss.value != 0 && trend.previous() != 0) return context.Pass(loss);
  State& state = context.SeriesState<State>(loss, loss.slot);
  if (loss.value != 0) {
    state = {.most_points = std::max({state.most_points, state.points, 1U})};
    return context.Pass(loss);
  }
  loss.ShowNext();
  const ScalarCensus& census = context.history.census;
  if (state.points++ == 0) {
    // A low loss that jumps about may well touch 0, but a steady one does not drop there.
    state.has_converged =
        trend.level() < trend.start() / (trend.relative_noise() > 0.15 ? 20 : 1000);
  }
  // Trainers round what they log, and a policy's loss may be 0 while its gradient is not.
  const uint64_t signs = census.SignsOfLife(loss.role);
  if (std::exchange(state.signs_of_life, signs) != signs) state.zeros = {};
  // All stages of a pipeline but the last report a loss of 0.
  const bool may_be_a_stage = context.history.has_peers && trend.points() == 0 &&
                              census.count(ScalarRole::kGradientNorm) == 0;
  // At first it may be a placeholder, unless an evaluation's loss is 0 too.
  const uint32_t lived_through = trend.points() > 0 ? std::min(state.most_points, 1U << 20)
                                 : census.zeros(ScalarRole::kEvaluationLoss) > 0 ? 0
                                                                                 : 2;
  const uint32_t patience = std::max(context.patience(), 4 * lived_through);
  const std::optional<double> steps = state.zeros.Extend(loss.step, patience);
  if (!steps.has_value() || state.has_converged || may_be_a_stage) return;
  if (Finding* found = context.Fail(loss, {"value", 0})) {
    found->Say(Shown(loss.name), " is exactly 0 ", Place(*found),
               ", and has had no other finite value for ", Counted(*steps, "step"), ".");
  }
}

const RuleType kRule = {
    .name = "zero_loss", .per_series = true, .troubles = kStuck, .patience = 2, .on_loss = OnLoss};

}  // namespace outfeed::watchdog::zero_loss
