#include "server/watchdog/rules/history.h"

#include "absl/hash/hash.h"

namespace outfeed::watchdog {
namespace {

// At about 300 bytes each, with what the rules keep.
constexpr int64_t kMaxTensorsInAll = 200'000;
constexpr size_t kMaxTensorsOfOneWriter = 16'384;

}  // namespace

History::History(uint32_t rank, bool has_peers, std::vector<storage::LossStart> starts,
                 std::atomic<int64_t>& all_tensors)
    : has_peers_(has_peers),
      stored_starts_(std::move(starts)),
      all_tensors_(all_tensors),
      most_tensors_(kMaxTensorsInAll / (rank == 0 ? 1 : 2)) {}

ScalarHistory* History::FindScalar(std::string_view name) {
  const auto known = scalars_by_name_.find(name);
  return known == scalars_by_name_.end() ? nullptr : known->second;
}

ScalarHistory& History::FollowScalar(std::string_view name, int64_t step) {
  scalars_.push_back({.slot = scalars_.size(), .first_step = step, .last_step = step});
  ScalarHistory& scalar = *(scalars_by_name_[name] = &scalars_.back());
  for (const storage::LossStart& start : stored_starts_) {
    if (start.name() != name || start.step() >= step) continue;
    scalar.trend.start = start.value();
    scalar.start_is_stored = true;
  }
  return scalar;
}

TensorHistory* History::FollowTensor(std::string_view name) {
  const uint64_t key = absl::HashOf(name);
  if (const auto known = tensors_.find(key); known != tensors_.end()) return &known->second;
  if (tensors_.size() == kMaxTensorsOfOneWriter || all_tensors_ >= most_tensors_) return nullptr;
  ++all_tensors_;
  return &tensors_.emplace(key, TensorHistory{kMaxScalars + tensors_.size()}).first->second;
}

bool History::LossHasFallenTo(double fraction) const {
  return std::ranges::any_of(scalars_, [&](const ScalarHistory& scalar) {
    const LossTrend& trend = scalar.trend;
    return trend.points > 0 && trend.start > 0 && trend.level < fraction * *trend.start;
  });
}

std::vector<storage::LossStart> History::TakeStarts() {
  std::vector<storage::LossStart> starts;
  for (const auto& [name, scalar] : scalars_by_name_) {
    if (!scalar->trend.start.has_value() || std::exchange(scalar->start_is_stored, true)) continue;
    storage::LossStart& start = starts.emplace_back();
    start.set_name(name);
    start.set_step(scalar->first_step);
    start.set_value(*scalar->trend.start);
  }
  return starts;
}

}  // namespace outfeed::watchdog
