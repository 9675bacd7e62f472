#ifndef OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_

#include <cstdint>
#include <optional>

#include "server/watchdog/rules/verdict.h"

namespace outfeed::watchdog {

// Follows one rank's finite values of one loss, in constant space. For each point, call Spike and
// Divergence, then Add, then Plateau; any but Add may be left out.
class LossTrend {
 public:
  // `start` is where the loss began, if that was before the points that this will see.
  explicit LossTrend(std::optional<double> start = std::nullopt) : start_(start) {}

  // A rise of `limit` times the largest of the last thousand points or so, which also undoes much
  // of what was learnt.
  Verdict Spike(double value, double limit) const;

  // `patience` points in a row at `limit` times its best and most of the way back to its start; or
  // a blow-up right after the first point.
  Verdict Divergence(double value, double limit, uint32_t patience);

  // A spike is held back from the averages, or it would hide the next one.
  void Add(double value, bool is_spike);

  // No gain of the fraction `limit` in `patience` points, nor in the latter half of all steps. A
  // loss that has halved gets four times the patience.
  Verdict Plateau(int64_t step, double value, double limit, uint32_t patience);

  // Known after a few points.
  std::optional<double> start() const { return start_; }
  // Whether it has come down to this fraction of a positive start.
  bool HasFallenTo(double fraction) const;

 private:
  std::optional<double> start_;
  uint64_t points_ = 0;
  // The loss's first point; or 0 if this has not seen it, or it says little.
  double first_ = 0;
  double previous_ = 0;
  double level_ = 0;
  // The largest rise, slowly forgotten.
  double noise_ = 0;

  double best_level_ = 0;
  double noise_at_best_ = 0;
  uint64_t points_above_ = 0;
  uint64_t points_blown_up_ = 0;

  double block_sum_ = 0;
  uint32_t block_points_ = 0;
  std::optional<double> best_block_;
  uint64_t points_at_best_ = 0;
  int64_t step_at_best_ = 0;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_
