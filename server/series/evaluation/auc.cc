#include "server/series/evaluation/auc.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace outfeed {
namespace {

constexpr size_t kMaxCacheBytes = 16 << 20;
constexpr size_t kEntryOverheadBytes = 64;

}  // namespace

double AreaUnderRoc(std::vector<double> positives, std::vector<double> negatives) {
  for (std::vector<double>* scores : {&positives, &negatives}) {
    if (scores->empty() || std::ranges::any_of(*scores, [](double s) { return std::isnan(s); })) {
      return std::numeric_limits<double>::quiet_NaN();
    }
    std::ranges::sort(*scores);
  }
  uint64_t half_wins = 0;
  size_t below = 0;
  size_t not_above = 0;
  for (const double score : positives) {
    while (below < negatives.size() && negatives[below] < score) ++below;
    while (not_above < negatives.size() && negatives[not_above] <= score) ++not_above;
    half_wins += below + not_above;
  }
  return static_cast<double>(half_wins) / 2 / positives.size() / negatives.size();
}

absl::StatusOr<double> AucCache::AreaOf(Store& store, const RunView& run,
                                        std::span<const Part* const> parts) {
  std::string key = run.id;
  for (const Part* part : parts) {
    PutVarint(uint64_t{part->writer->slot.shard} * kSlotsPerShard + part->id.slot, key);
    PutVarint(part->id.batch, key);
    PutVarint(part->id.item, key);
  }
  {
    absl::MutexLock lock(mutex_);
    if (const auto known = areas_.find(key); known != areas_.end()) return known->second;
  }
  std::vector<double> positives;
  std::vector<double> negatives;
  for (const Part* part : parts) {
    OUTFEED_ASSIGN_OR_RETURN(const std::string bytes, ReadDetail(store, run, *part));
    OUTFEED_ASSIGN_OR_RETURN(const auto scores, ParseRecord<storage::ScoreSet>(bytes));
    positives.insert(positives.end(), scores.positives().begin(), scores.positives().end());
    negatives.insert(negatives.end(), scores.negatives().begin(), scores.negatives().end());
  }
  const double area = AreaUnderRoc(std::move(positives), std::move(negatives));

  absl::MutexLock lock(mutex_);
  if (bytes_ > kMaxCacheBytes) {
    areas_.clear();
    bytes_ = 0;
  }
  bytes_ += key.size() + kEntryOverheadBytes;
  return areas_[std::move(key)] = area;
}

}  // namespace outfeed
