#ifndef OUTFEED_SERVER_WATCHDOG_RULES_SCALAR_CENSUS_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_SCALAR_CENSUS_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/watchdog/rules/report_history.h"
#include "server/watchdog/rules/rules.h"
#include "server/watchdog/rules/series_names.h"

namespace outfeed::watchdog {

template <typename Value>
class PerRole {
 public:
  Value& operator[](ScalarRole role) { return values_[static_cast<size_t>(role)]; }
  Value operator[](ScalarRole role) const { return values_[static_cast<size_t>(role)]; }

 private:
  std::array<Value, static_cast<size_t>(ScalarRole::kLearningRate) + 1> values_{};
};

// The little that is known of every scalar, followed or not.
struct ScalarSeries {
  static constexpr uint16_t kNoSlot = 0xffff;

  bool was_finite() const { return !std::isnan(last_finite); }

  double last_finite = std::numeric_limits<double>::quiet_NaN();
  // Of a learning rate.
  float peak = 0;
  // Its latest points in a row that are not finite, and the most that it has come back from.
  int64_t first_bad_step = 0;
  float first_bad_value = 0;
  uint32_t bad_points = 0;
  uint32_t most_bad_points = 0;
  uint16_t slot = kNoSlot;
  ScalarRole role = ScalarRole::kOther;
};

// Which scalars one writer logs, and what those beside a loss say about it.
class ScalarCensus {
 public:
  // Ids from before may no longer hold.
  void BeginBatch();
  uint32_t IdOf(const Rules& rules, std::string_view name);
  // It is good until the next IdOf.
  ScalarSeries& operator[](uint32_t id) { return series_[id]; }

  void Add(ScalarSeries& series, int64_t step, double value) {
    if (!std::isfinite(value) || series.bad_points > 0 ||
        series.role == ScalarRole::kLearningRate) {
      if (!AddUnusual(series, step, value)) return;
    }
    ++points_[series.role];
    const bool is_new = std::exchange(series.last_finite, value) != value;
    moves_[series.role] += is_new && value != 0;
    zeros_[series.role] += value == 0;
  }

  size_t count(ScalarRole role) const { return counts_[role]; }
  // Of their points.
  uint64_t zeros(ScalarRole role) const { return zeros_[role]; }

  // Whether a series of this role is what training minimises. Beside a total, a part may rise.
  bool IsObjective(ScalarRole role) const {
    return role == ScalarRole::kTotalLoss ||
           (role == ScalarRole::kTrainingLoss && count(ScalarRole::kTotalLoss) == 0);
  }
  // An agent's data changes with its policy, so its loss may do anything while it learns.
  bool ShouldFall(ScalarRole role) const {
    return IsObjective(role) && count(ScalarRole::kReward) == 0;
  }

  // It goes up with each point that shows the training to be alive, whatever a loss of this role
  // says: a new value of the gradient norm, or of a loss that is no mere part of this one.
  uint64_t SignsOfLife(ScalarRole role) const;
  // The same for weights that are finite, although this loss is not. That takes less.
  uint64_t SignsOfFiniteWeights(const ScalarSeries& loss) const;

  // A new attempt answers only for its own.
  void ForgetBadPoints();

  // Whether the loss is logged about as seldom as an evaluation, so that its points are epochs.
  bool LogsEpochs(ScalarRole role) const;

  // The last time that a learning rate tripled from one point to the next.
  const std::optional<RateRise>& rate_jump() const { return rate_jump_; }
  // The last step at which a learning rate rose.
  int64_t warming_step() const { return warming_step_; }
  // Whether one has been below a fifth of its peak, as it is before a warm restart.
  bool has_annealed() const { return has_annealed_; }
  // Whether one has risen since.
  bool has_restarted() const { return has_restarted_; }

 private:
  // Returns whether the value is finite.
  bool AddUnusual(ScalarSeries& series, int64_t step, double value);

  struct Entry {
    uint32_t id = 0;
    // Of the rules that gave it its role.
    uint32_t loss_names_key = 0;
  };

  // By a hash of the name.
  absl::flat_hash_map<uint64_t, Entry> entries_;
  std::vector<ScalarSeries> series_;
  PerRole<size_t> counts_;
  PerRole<uint64_t> points_;
  // Of those, the ones that were new and not 0, and the ones that were 0.
  PerRole<uint64_t> moves_;
  PerRole<uint64_t> zeros_;
  int64_t warming_step_ = std::numeric_limits<int64_t>::min();
  std::optional<RateRise> rate_jump_;
  int64_t rate_step_ = 0;
  bool has_annealed_ = false;
  bool has_restarted_ = false;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_SCALAR_CENSUS_H_
