#include "server/watchdog/rules/loss_trend.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace outfeed::watchdog {
namespace {

constexpr uint64_t kStartPoints = 5;
constexpr uint64_t kWarmUpPoints = 30;
constexpr double kSmoothing = 0.1;
// It halves in 1,000 points.
constexpr double kNoiseDecay = 0.9993;
constexpr double kBlowUpFactor = 20;
constexpr uint64_t kBlowUpPoints = 3;

}  // namespace

Verdict LossTrend::Spike(double value, double limit) const {
  if (points_ < kWarmUpPoints) return {};
  const double bar =
      level_ + std::max({limit * noise_, std::abs(level_) / 2, (*start_ - level_) / 3});
  if (value <= bar) return {Verdict::kFine};
  return {Verdict::kFault, value, bar, level_};
}

Verdict LossTrend::Divergence(double value, double limit, uint32_t patience) {
  const bool blown_up = first_ > 0 && value > kBlowUpFactor * first_ &&
                        (points_ < kWarmUpPoints || points_blown_up_ > 0);
  // In a loss that jumps about, the first point may have been low by chance.
  if (!blown_up && value < previous_ / 2) first_ = 0;
  points_blown_up_ = blown_up ? points_blown_up_ + 1 : 0;
  if (points_blown_up_ >= kBlowUpPoints) {
    return {Verdict::kFault, value, kBlowUpFactor * first_, first_,
            static_cast<double>(points_blown_up_)};
  }
  if (points_ < kStartPoints) return {};
  const double bar = best_level_ + std::max({(limit - 1) * std::abs(best_level_),
                                             0.75 * (*start_ - best_level_), noise_at_best_});
  points_above_ = value > bar ? points_above_ + 1 : 0;
  if (points_above_ == 0) return {Verdict::kFine};
  if (points_above_ < patience) return {};
  return {Verdict::kFault, value, bar, best_level_, static_cast<double>(points_above_)};
}

void LossTrend::Add(double value, bool is_spike) {
  if (points_ == 0) {
    if (value == 0) return;  // A placeholder, or a term that is not in use yet.
    if (!start_.has_value()) first_ = value;
    previous_ = level_ = value;
  }
  ++points_;
  if (is_spike) {
    // A lasting change of level is still learnt, within some dozens of points.
    noise_ = std::min(std::max(1.25 * noise_, std::abs(level_) / 100), value - level_);
    value = level_ + noise_;
  }
  noise_ = std::max(kNoiseDecay * noise_, value - std::min(level_, previous_));
  previous_ = value;
  const double weight = points_ < 10 ? 1.0 / points_ : kSmoothing;
  level_ = (1 - weight) * level_ + weight * value;

  if (points_ == kStartPoints && !start_.has_value()) {
    start_ = first_ > 0 ? std::min(level_, 2 * first_) : level_;
  }
  if (points_ <= kStartPoints || level_ < best_level_) {
    best_level_ = level_;
    noise_at_best_ = noise_;
  }
}

Verdict LossTrend::Plateau(int64_t step, double value, double limit, uint32_t patience) {
  if (points_ < kStartPoints) return {};
  const uint32_t block_size = std::max<uint32_t>(1, patience / 10);
  block_sum_ += value;
  if (++block_points_ < block_size) return {};
  block_points_ = 0;
  const double mean = std::exchange(block_sum_, 0) / block_size;
  if (!best_block_.has_value() || mean < *best_block_ - limit * std::abs(*best_block_)) {
    best_block_ = mean;
    points_at_best_ = points_;
    step_at_best_ = step;
  }
  const uint64_t flat = points_ - points_at_best_;
  const bool halved = *best_block_ < *start_ - std::abs(*start_) / 2;
  const bool learnt_all = *best_block_ >= 0 && *best_block_ < *start_ / 100;
  if (learnt_all || flat < (halved ? 4 : 1) * uint64_t{patience} || step / 2 < step_at_best_) {
    return {Verdict::kFine};
  }
  return {Verdict::kFault, mean, *best_block_ - limit * std::abs(*best_block_), *best_block_,
          static_cast<double>(flat)};
}

bool LossTrend::HasFallenTo(double fraction) const {
  return start_.has_value() && points_ > 0 && *start_ > 0 && level_ < fraction * *start_;
}

}  // namespace outfeed::watchdog
