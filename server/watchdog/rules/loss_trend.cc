#include "server/watchdog/rules/loss_trend.h"

#include <numbers>

namespace outfeed::watchdog {
namespace {

constexpr double kStartPoints = 3;

}  // namespace

void LossTrend::Begin(int64_t step) {
  if (points() > 0) {
    LossTrend anew;
    anew.restarts_ = restarts_ + 1;
    anew.earlier_start_ = start();
    anew.has_touched_zero_ = has_touched_zero_;
    *this = anew;
  }
  first_step_ = step;
}

void LossTrend::CloseWindows() {
  has_new_window_ = true;
  while (steps_ >= window_end_) {
    window_end_ *= std::numbers::sqrt2;
    std::shift_right(ends_.begin(), ends_.end(), 1);
    ends_.front() = all_;
  }
  if (ends_.back().count >= kStartPoints) start_ = ends_.back().mean();
}

bool LossTrend::AddUnusual(double value) {
  has_touched_zero_ |=
      value == 0 ? points() == 0 || ++zeros_ > 2 : points() > 0 && (value > 0) != (first_ > 0);
  if (points() == 0) {
    if (value == 0) return false;
    first_ = previous_ = average_ = value;
  }
  if (points() < kStartPoints) start_ = (all_.sum + value) / (points() + 1);
  // The first fall is often far steeper than any bend that follows.
  weight_ = points() < kStartPoints ? 1 : 1 / std::min(points() - kStartPoints + 1, kFewPoints);
  leeway_ = points() < 2 * kStartPoints ? 1 : 0.1 / points();
  return true;
}

LossTrend::Moments LossTrend::Windows(size_t oldest, size_t newest) const {
  const Moments& from = ends_[oldest];
  const Moments& to = ends_[newest];
  return {to.count - from.count, to.sum - from.sum, to.sum_of_squares - from.sum_of_squares};
}

}  // namespace outfeed::watchdog
