// What all rules share of one writer's past. A series that is followed has a slot, a small number
// under which each rule keeps state of its own.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_HISTORY_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_HISTORY_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/watchdog/rules/finding.h"
#include "server/watchdog/rules/loss_trend.h"
#include "server/watchdog/rules/report_history.h"
#include "server/watchdog/rules/scalar_census.h"

namespace outfeed::watchdog {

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

// The last few values of a series, as an alert's evidence.
template <size_t kSize>
class LeadUp {
 public:
  void Add(int64_t step, double value) { samples_[count_++ % kSize] = {step, value}; }

  void CopyTo(Finding& finding) const {
    for (uint64_t i = count_ > kSize ? count_ - kSize : 0; i < count_; ++i) {
      v1::Sample& sample = *finding.alert.mutable_evidence()->add_lead_up();
      sample.set_step(samples_[i % kSize].first);
      sample.set_value(samples_[i % kSize].second);
    }
  }

 private:
  std::array<std::pair<int64_t, double>, kSize> samples_;
  uint64_t count_ = 0;
};

struct ScalarHistory {
  size_t slot = 0;
  ScalarRole role = ScalarRole::kOther;
  // For a loss.
  LossTrend trend;
  LeadUp<32> lead_up;
};

struct TensorHistory {
  size_t slot = 0;
  LeadUp<4> lead_up;
};

// One thread at a time may call it.
class History {
 public:
  // Totals, other losses, gradient norms and the series that rules name each have room for so
  // many, so that none crowds out another.
  static constexpr size_t kMaxScalarsOfOneKind = 64;

  // `all_tensors` counts those that the whole server follows. Rank 0 may take more of that room
  // than other ranks, so that one large job leaves some for every run.
  History(uint32_t rank, std::atomic<int64_t>& all_tensors);
  ~History() { all_tensors_ -= tensors_.size(); }

  // By slot.
  const std::deque<ScalarHistory>& scalars() const { return scalars_; }
  // Null if there is no room. The result stays where it is.
  ScalarHistory* FollowScalar(ScalarSeries& series, bool is_named);
  // Null if there is no room. The result is good until the next call.
  TensorHistory* FollowTensor(std::string_view name);

  // Whether the total loss, or without one each training loss, is down to this much of its start.
  bool LossHasFallenTo(double fraction) const;

  ScalarCensus census;
  ReportHistory reports;
  // If its curves go on from an earlier attempt's, the last step of those.
  std::optional<int64_t> resumed_after;
  // Whether the writer is known to be one of several ranks.
  bool has_peers = false;

 private:
  std::atomic<int64_t>& all_tensors_;
  const int64_t most_tensors_;
  std::deque<ScalarHistory> scalars_;
  // Those that rules name count as kOther.
  PerRole<size_t> followed_;
  // By a hash of the name.
  absl::flat_hash_map<uint64_t, TensorHistory> tensors_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_HISTORY_H_
