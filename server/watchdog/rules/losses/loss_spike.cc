// A training loss rises by `limit` times the largest rise of its last thousand points or so, which
// also undoes much of what was learnt.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::loss_spike {

void OnLoss(const Context& context, const LossEvent& loss) {
  LossTrend& trend = loss.history.trend;
  if (trend.points < LossTrend::kWarmUpPoints) return;
  const double bar =
      trend.level + std::max({context.limit() * trend.noise, std::abs(trend.level) / 2,
                              (*trend.start - trend.level) / 3});
  trend.next_is_spike = loss.clamped > bar;
  if (!context.Covers(!loss.is_part)) return;
  if (!trend.next_is_spike) return context.Pass(loss);
  if (Finding* found = context.Fail(loss, {"value", loss.clamped, bar, trend.level})) {
    found->Say(Shown(loss.name), " jumped to ", Brief(loss.clamped), " ", Place(*found),
               ", from about ", Brief(trend.level), ".");
  }
}

const RuleType kRule = {.name = "loss_spike", .per_series = true, .limit = 6, .on_loss = OnLoss};

}  // namespace outfeed::watchdog::loss_spike
