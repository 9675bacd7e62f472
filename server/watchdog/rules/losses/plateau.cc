// A training loss has not gained the fraction `limit` in `patience` points, nor in the latter half
// of all steps. One that has halved gets four times the patience.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::plateau {

// It goes by the means of blocks of points.
struct State {
  uint32_t restarts = 0;
  uint32_t block_points = 0;
  double block_sum = 0;
  std::optional<double> best;
  uint64_t points_at_best = 0;
  int64_t step_at_best = 0;
};

void OnLoss(const Context& context, const LossEvent& loss) {
  const LossTrend& trend = loss.history.trend;
  const uint64_t points = trend.points + 1;
  if (!context.Covers(!loss.is_part) || points < LossTrend::kStartPoints) return;
  State& state = context.SeriesState<State>(loss.history.slot);
  if (state.restarts != trend.restarts) state = {trend.restarts};
  const uint32_t block_size = std::max<uint32_t>(1, context.patience() / 10);
  state.block_sum += loss.clamped;
  if (++state.block_points < block_size) return;
  state.block_points = 0;
  const double mean = std::exchange(state.block_sum, 0) / block_size;
  const double best = state.best.value_or(mean);
  const double bar = best - context.limit() * std::abs(best);
  if (!state.best.has_value() || mean < bar) {
    state.best = mean;
    state.points_at_best = points;
    state.step_at_best = loss.step;
    return context.Pass(loss);
  }
  const uint64_t flat = points - state.points_at_best;
  const bool halved = best < *trend.start - std::abs(*trend.start) / 2;
  const bool learnt_all = best >= 0 && best < *trend.start / 100;
  if (learnt_all || flat < (halved ? 4 : 1) * uint64_t{context.patience()} ||
      loss.step / 2 < state.step_at_best) {
    return context.Pass(loss);
  }
  if (Finding* found = context.Fail(loss, {"mean value", mean, bar, best})) {
    found->Say(Shown(loss.name), " has not improved on ", Brief(best), " by ",
               Brief(100 * context.limit()), "% in ", Counted(flat, "point"), ": it is about ",
               Brief(mean), " ", Place(*found), ".");
  }
}

const RuleType kRule = {.name = "plateau",
                        .per_series = true,
                        .limit = 0.01,
                        .greatest_limit = 1,
                        .patience = 500,
                        .on_loss = OnLoss};

}  // namespace outfeed::watchdog::plateau
