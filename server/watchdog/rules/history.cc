#include "server/watchdog/rules/history.h"

#include "absl/hash/hash.h"

namespace outfeed::watchdog {
namespace {

// At about 300 bytes each, with what the rules keep.
constexpr int64_t kMaxTensorsInAll = 200'000;
constexpr size_t kMaxTensorsOfOneWriter = 16'384;

}  // namespace

History::History(uint32_t rank, std::atomic<int64_t>& all_tensors)
    : all_tensors_(all_tensors), most_tensors_(kMaxTensorsInAll / (rank == 0 ? 1 : 2)) {}

ScalarHistory* History::FollowScalar(ScalarSeries& series, bool is_named) {
  if (series.slot == ScalarSeries::kNoSlot) {
    const bool has_room = followed_[series.role] < kMaxScalarsOfOneKind;
    size_t& followed = followed_[has_room || !is_named ? series.role : ScalarRole::kOther];
    if (followed == kMaxScalarsOfOneKind) return nullptr;
    ++followed;
    series.slot = scalars_.size();
    scalars_.push_back({.slot = series.slot});
  }
  scalars_[series.slot].role = series.role;
  return &scalars_[series.slot];
}

TensorHistory* History::FollowTensor(std::string_view name) {
  const uint64_t key = absl::HashOf(name);
  if (const auto known = tensors_.find(key); known != tensors_.end()) return &known->second;
  if (tensors_.size() == kMaxTensorsOfOneWriter || all_tensors_ >= most_tensors_) return nullptr;
  ++all_tensors_;
  return &tensors_.emplace(key, TensorHistory{tensors_.size()}).first->second;
}

bool History::LossHasFallenTo(double fraction) const {
  bool all_have = false;
  for (const ScalarHistory& scalar : scalars_) {
    const LossTrend& trend = scalar.trend;
    if (!census.IsObjective(scalar.role) || trend.points() == 0) continue;
    all_have = trend.start() > 0 && trend.level() < fraction * trend.start();
    // Several totals are one loss, averaged in several ways.
    if (all_have == (scalar.role == ScalarRole::kTotalLoss)) break;
  }
  return all_have;
}

}  // namespace outfeed::watchdog
