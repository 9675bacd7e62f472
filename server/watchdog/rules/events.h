// The small pieces of state and judgement that the rules on scalars and on tensors share.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_EVENTS_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_EVENTS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "server/watchdog/rules/episodes.h"
#include "server/watchdog/rules/series_names.h"
#include "server/watchdog/rules/verdict.h"

namespace outfeed::watchdog {

// The last few values of a series, as an alert's evidence.
template <size_t kSize>
class LeadUp {
 public:
  void Add(int64_t step, double value) { samples_[count_++ % kSize] = {step, value}; }

  void CopyTo(v1::Evidence& evidence) const {
    for (uint64_t i = count_ > kSize ? count_ - kSize : 0; i < count_; ++i) {
      v1::Sample& sample = *evidence.add_lead_up();
      sample.set_step(samples_[i % kSize].step);
      sample.set_value(samples_[i % kSize].value);
    }
  }

 private:
  struct Sample {
    int64_t step = 0;
    double value = 0;
  };
  std::array<Sample, kSize> samples_;
  uint64_t count_ = 0;
};

// For how long something has held at every step seen.
class Streak {
 public:
  // A fault once it has held at `patience` steps that span at least 20. Freshly initialised layers
  // do odd things for a step or two.
  Verdict Add(int64_t step, bool holds, uint32_t patience);

  int64_t first_step() const { return first_step_; }

 private:
  int64_t first_step_ = 0;
  int64_t last_step_ = 0;
  uint32_t steps_ = 0;
};

// How a writer's steps have moved on.
struct Progress {
  void Add(int64_t step) {
    if (highest.has_value() && step <= *highest) return;
    if (highest.has_value()) {
      ++strides;
      longest_stride = std::max(longest_stride, StepsBetween(*highest, step));
    }
    highest = step;
  }

  std::optional<int64_t> highest;
  uint64_t strides = 0;
  double longest_stride = 0;
};

// The usual size of one gradient.
class GradientSize {
 public:
  // A fault if `size` is above `least` and `limit` times both its first and its usual size, or if
  // it is huge by any measure.
  Verdict Explodes(double size, double least, double limit);

  bool was_ever_nonzero() const { return samples_ > 0; }

 private:
  double first_ = 0;
  double mean_log_ = 0;
  uint32_t samples_ = 0;
};

// Returns the finding, with the verdict as its evidence, if an episode begins.
Finding* ReportFault(Episodes& episodes, const Rule& rule, const Subject& subject,
                     const Verdict& verdict, std::string_view measure);

// The same for a verdict of any kind.
inline Finding* Report(Episodes& episodes, const Rule& rule, const Subject& subject,
                       const Verdict& verdict, std::string_view measure) {
  if (verdict.kind == Verdict::kFine) episodes.Fine(rule, subject);
  if (verdict.kind != Verdict::kFault) return nullptr;
  return ReportFault(episodes, rule, subject, verdict, measure);
}

// Applies users' thresholds.
class Thresholds {
 public:
  // Returns the finding, described, if an episode begins.
  Finding* Judge(Episodes& episodes, const Rule& rule, const Subject& subject, double value);

 private:
  // The points in a row that are past a threshold, by a hash of the rule and the series.
  absl::flat_hash_map<uint64_t, uint32_t> streaks_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_EVENTS_H_
