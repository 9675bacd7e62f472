// A training loss stays for `patience` points at `limit` times its best, and most of the way back
// to its start; or it blows up right after its first point.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::divergence {

constexpr double kBlowUpFactor = 20;
constexpr uint64_t kBlowUpPoints = 3;

struct State {
  uint32_t restarts = 0;
  uint64_t points_above = 0;
  uint64_t points_blown_up = 0;
};

void OnLoss(const Context& context, const LossEvent& loss) {
  if (!context.Covers(!loss.is_part)) return;
  LossTrend& trend = loss.history.trend;
  State& state = context.SeriesState<State>(loss.history.slot);
  if (state.restarts != trend.restarts) state = {trend.restarts};
  const double value = loss.clamped;
  const auto fail = [&](double bar, double earlier, double points) {
    if (Finding* found = context.Fail(loss, {"value", value, bar, earlier})) {
      found->Say(Shown(loss.name), " is diverging: it is ", Brief(value), " ", Place(*found),
                 ", far above its earlier ", Brief(earlier), " for ", Counted(points, "point"),
                 " in a row.");
    }
  };

  const bool blown_up = trend.first > 0 && value > kBlowUpFactor * trend.first &&
                        (trend.points < LossTrend::kWarmUpPoints || state.points_blown_up > 0);
  // In a loss that jumps about, the first point may have been low by chance.
  if (!blown_up && value < trend.previous / 2) trend.first = 0;
  state.points_blown_up = blown_up ? state.points_blown_up + 1 : 0;
  if (state.points_blown_up >= kBlowUpPoints) {
    return fail(kBlowUpFactor * trend.first, trend.first, state.points_blown_up);
  }
  if (trend.points < LossTrend::kStartPoints) return;
  const double best = trend.best_level;
  const double bar = best + std::max({(context.limit() - 1) * std::abs(best),
                                      0.75 * (*trend.start - best), trend.noise_at_best});
  state.points_above = value > bar ? state.points_above + 1 : 0;
  if (state.points_above == 0) return context.Pass(loss);
  if (state.points_above >= context.patience()) fail(bar, best, state.points_above);
}

const RuleType kRule = {.name = "divergence",
                        .per_series = true,
                        .limit = 2,
                        .least_limit = 1,
                        .patience = 20,
                        .on_loss = OnLoss};

}  // namespace outfeed::watchdog::divergence
