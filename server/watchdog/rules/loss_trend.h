#ifndef OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

namespace outfeed::watchdog {

// The level and noise of one rank's finite values of one loss.
struct LossTrend {
  static constexpr uint64_t kStartPoints = 5;
  // Before so many points, its noise is not known.
  static constexpr uint64_t kWarmUpPoints = 30;

  void Add(double value) {
    constexpr double kSmoothing = 0.1;
    // It halves in 1,000 points.
    constexpr double kNoiseDecay = 0.9993;
    if (points == 0) {
      if (value == 0) return;  // A placeholder, or a term that is not in use yet.
      if (!start.has_value()) first = value;
      previous = level = value;
    }
    ++points;
    if (std::exchange(next_is_spike, false)) {
      // A lasting change of level is still learnt, within some dozens of points.
      noise = std::min(std::max(1.25 * noise, std::abs(level) / 100), value - level);
      value = level + noise;
    }
    noise = std::max(kNoiseDecay * noise, value - std::min(level, previous));
    previous = value;
    const double weight = points < 10 ? 1.0 / points : kSmoothing;
    level = (1 - weight) * level + weight * value;

    if (points == kStartPoints && !start.has_value()) {
      start = first > 0 ? std::min(level, 2 * first) : level;
    }
    if (points <= kStartPoints || level < best_level) {
      best_level = level;
      noise_at_best = noise;
    }
  }

  // Where the loss began. Unless an earlier attempt tells, it is known after kStartPoints.
  std::optional<double> start;
  // How often its steps have gone back. All but the start then begins anew.
  uint32_t restarts = 0;
  uint64_t points = 0;
  // The loss's first point; or 0 if this has not seen it, or it says little.
  double first = 0;
  double previous = 0;
  double level = 0;
  // The largest rise, slowly forgotten.
  double noise = 0;
  double best_level = 0;
  double noise_at_best = 0;
  // A spike is held back from the averages, or it would hide the next one.
  bool next_is_spike = false;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_LOSS_TREND_H_
