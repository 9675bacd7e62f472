#ifndef OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

namespace outfeed::watchdog {

// How far `to` lies after `from`. Steps span all of int64, so it may not fit one.
inline double StepsBetween(int64_t from, int64_t to) {
  return from <= to ? static_cast<double>(static_cast<uint64_t>(to) - from)
                    : -static_cast<double>(static_cast<uint64_t>(from) - to);
}

// The level, noise and progress of one rank's finite values of one loss.
//
// All of it is a ratio or in the loss's own unit, so its scale does not matter. Its past is kept in
// windows that end at √2, 2, 2√2, 4... steps from its first point. Each is the same share of the
// run, however long that is and however often it logs.
class LossTrend {
 public:
  // Of the points in some windows.
  struct Moments {
    double count = 0;
    double sum = 0;
    double sum_of_squares = 0;

    double mean() const { return sum / count; }
    double squared_deviations() const { return std::max(0.0, sum_of_squares - sum * mean()); }
  };

  // Squares of larger values would overflow, and they are far past any bound all the same.
  static double Clamped(double value) { return std::clamp(value, -1e140, 1e140); }

  // Call it before each Add. If the steps go back, as at a rollback or a new fold, all but the
  // start begins anew. Points of one step count as a step each.
  // Returns whether it has begun, or closed a window.
  bool MoveTo(int64_t step) {
    has_new_window_ = false;
    const bool begins = points() == 0 || step < last_step_;
    if (begins) [[unlikely]] {
      Begin(step);
    } else {
      steps_ += step == last_step_ || step - 1 == last_step_ ? 1 : StepsBetween(last_step_, step);
      if (steps_ >= window_end_) CloseWindows();
    }
    step_before_ = std::exchange(last_step_, step);
    return begins || has_new_window_;
  }

  // A spike is held back from all of it, or it would hide the next one.
  // It runs for every point, so no branch in it depends on the noise.
  [[gnu::always_inline]] void Add(double value, bool is_spike) {
    if (points() < kFewPoints || value * previous_ <= 0) [[unlikely]] {
      if (!AddUnusual(value)) return;
    }
    if (is_spike) value = average_ + std::max(largest_rise_, std::abs(average_) / 10);
    all_ = {all_.count + 1, all_.sum + value, all_.sum_of_squares + value * value};
    const double change = (value - previous_) / (std::abs(value) + std::abs(previous_) + kTiny);
    // A steady fall is progress, and only its bends are noise.
    const double bend = std::min(std::abs(change), std::abs(change - change_));
    jitter_ += (std::min(std::max(change, bend), 5 * jitter_ + leeway_) - jitter_) * weight_;
    // A rise counts once it is over, or the onset of a spike would hide the rest of it.
    const double ended_rise = rise_ * (0.5 + std::copysign(0.5, average_ - value));
    largest_rise_ = std::max(0.999 * largest_rise_, ended_rise);
    rise_ = std::max(rise_ - ended_rise, value - std::min(average_, previous_));
    average_ += 0.2 * (value - average_);
    level_ = std::min(average_, std::max(value, previous_));
    previous_ = value;
    change_ = change;
  }

  // Zeros before its first other value are placeholders, and do not count.
  double points() const { return all_.count; }
  double steps() const { return steps_; }
  int64_t first_step() const { return first_step_; }
  // Of the point before the one that it has moved to.
  int64_t step_before() const { return step_before_; }
  // How often its steps have gone back.
  uint32_t restarts() const { return restarts_; }

  double first() const { return first_; }
  // The mean of its first 3 points, or of the first 1/128 of its steps if that has more.
  double start() const { return std::max(start_, earlier_start_); }
  double previous() const { return previous_; }
  double level() const { return level_; }
  // The standard deviation of its logarithm about its trend, from the last 64 points or so. Right
  // after a sharp drop below its level it is more, since the loss may come back by as much.
  double relative_noise() const {
    return std::max(2 * jitter_,
                    (level_ - previous_) / (std::abs(level_) + std::abs(previous_) + kTiny));
  }
  // From one point to the next, of those that it has come back from. It halves in 700 points.
  double largest_rise() const { return largest_rise_; }
  // It began at 0, has been there several times, or has changed its sign.
  bool has_touched_zero() const { return has_touched_zero_; }
  // Whether it has not clearly fallen to `level` either. Then, like a policy's loss, it has no
  // level that a rise could be measured by.
  bool HoversAboutZero(double level) const {
    const double rise = std::max(largest_rise_, points() < kFewPoints ? rise_ : 0);
    return has_touched_zero_ && start() - level <= 3 * rise;
  }

  // Whether the last MoveTo closed one.
  bool has_new_window() const { return has_new_window_; }
  // The closed windows from `oldest` back to, but without, `newest` back. (1, 0) is the last.
  Moments Windows(size_t oldest, size_t newest) const;

 private:
  static constexpr double kFewPoints = 64;
  static constexpr double kTiny = std::numeric_limits<double>::min();

  [[gnu::cold]] void Begin(int64_t step);
  [[gnu::cold]] void CloseWindows();
  // Returns whether the value counts.
  bool AddUnusual(double value);

  Moments all_;
  double steps_ = 0;
  double window_end_ = 1;
  int64_t last_step_ = 0;
  int64_t step_before_ = 0;
  double previous_ = 0;
  double change_ = 0;
  double jitter_ = 0;
  double weight_ = 0;
  // An outlier counts for no more than five times the jitter, and this.
  double leeway_ = 0;
  double rise_ = 0;
  double largest_rise_ = 0;
  double average_ = 0;
  double level_ = 0;
  bool has_new_window_ = false;
  bool has_touched_zero_ = false;
  uint32_t zeros_ = 0;
  uint32_t restarts_ = 0;
  int64_t first_step_ = 0;
  double first_ = 0;
  double start_ = 0;
  double earlier_start_ = std::numeric_limits<double>::lowest();
  // `all_` at the ends of the last windows, newest first.
  std::array<Moments, 15> ends_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_
