#ifndef OUTFEED_SERVER_RUNS_RUN_VIEW_H_
#define OUTFEED_SERVER_RUNS_RUN_VIEW_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace outfeed {

// Where a writer's data is kept. It never changes.
struct Seat {
  uint32_t shard = 0;
  uint8_t slot = 0;

  auto operator<=>(const Seat&) const = default;
};

struct WriterInfo {
  enum class Kind { kRank, kChild, kSideJob };
  // Of a side job. It sorts after every attempt.
  static constexpr size_t kNoAttempt = std::numeric_limits<size_t>::max();

  std::string id;
  Seat seat;
  Kind kind = Kind::kRank;
  uint32_t rank = 0;
  // An index into RunView::attempts.
  size_t attempt = kNoAttempt;
  absl::Time started;
  absl::Time enrolled;
  std::string host;
  uint32_t pid = 0;
};

struct AttemptInfo {
  std::string id;
  absl::Time started;
  uint32_t world_size = 0;
  uint32_t restart_count = 0;
  std::optional<int64_t> resume_step;
};

// A run's writers and attempts at one moment.
struct RunView {
  std::string id;
  std::string name;
  absl::Time created;
  std::optional<std::string> stop_reason;
  // Oldest first.
  std::vector<AttemptInfo> attempts;
  // In order of attempt, rank and start.
  std::vector<WriterInfo> writers;
  // For each shard, the index in `writers` of each slot.
  std::map<uint32_t, std::vector<size_t>> shards;

  // Null for a writer that enrolled after this view was taken.
  const WriterInfo* WriterAt(Seat seat) const {
    const auto shard = shards.find(seat.shard);
    if (shard == shards.end() || seat.slot >= shard->second.size()) return nullptr;
    return &writers[shard->second[seat.slot]];
  }

  // Empty for a side job.
  std::string AttemptIdOf(const WriterInfo& writer) const {
    return writer.attempt == WriterInfo::kNoAttempt ? "" : attempts[writer.attempt].id;
  }
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_RUN_VIEW_H_
