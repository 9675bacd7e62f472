// A training loss jumps by `limit` times its usual swing, and half of the way back to its start.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::loss_spike {

constexpr double kLeastPoints = 6;
constexpr double kLeastRise = 1.0 / 3;
// Nine points in ten lie within so many standard deviations.
constexpr double kSwing = 1.65;

void OnLoss(const Context& context, const LossEvent& loss) {
  const LossTrend& trend = loss.trend;
  const double level = trend.level();
  if (loss.value - level <= kLeastRise * std::abs(level)) return context.Pass(loss);
  const double fall = trend.start() - level;
  if (trend.points() < kLeastPoints) return;
  if (trend.HoversAboutZero(level)) return context.Pass(loss);

  // A few points may be quiet by chance.
  const double swing = kSwing * (trend.relative_noise() + 0.12 / trend.points());
  const double bar =
      level + std::max({std::abs(level) * std::max(kLeastRise, std::expm1(context.limit() * swing)),
                        // Hard batches come now and then, and make the noise no larger.
                        context.limit() / 3 * trend.largest_rise(),
                        context.history.census.has_annealed() ? fall : fall / 2});
  loss.is_spike = loss.value > bar;
  if (!loss.is_spike) return context.Pass(loss);
  loss.ShowNext();
  if (Finding* found = context.Fail(loss, {"value", loss.value, bar, level})) {
    found->Say(Shown(loss.name), " jumped to ", Brief(loss.value), " ", Place(*found),
               ", from about ", Brief(level), ".");
  }
}

const RuleType kRule = {.name = "loss_spike", .per_series = true, .limit = 6, .on_loss = OnLoss};

}  // namespace outfeed::watchdog::loss_spike
