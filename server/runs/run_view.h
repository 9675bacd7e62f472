#ifndef OUTFEED_SERVER_RUNS_RUN_VIEW_H_
#define OUTFEED_SERVER_RUNS_RUN_VIEW_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "outfeed/v1/writer.pb.h"

namespace outfeed {

namespace storage {
class WriterStatus;
}  // namespace storage

// Where a writer's data is kept. It never changes.
struct Slot {
  uint32_t shard = 0;
  uint8_t index = 0;

  auto operator<=>(const Slot&) const = default;
};

struct WriterInfo {
  // A reopening came as a rank, but has not trained. Like a side job, it is in no attempt.
  enum class Kind { kRank, kChild, kSideJob, kReopening };
  // It sorts after every attempt.
  static constexpr size_t kNoAttempt = std::numeric_limits<size_t>::max();

  std::string id;
  Slot slot;
  Kind kind = Kind::kRank;
  uint32_t rank = 0;
  // An index into RunView::attempts.
  size_t attempt = kNoAttempt;
  absl::Time started;
  absl::Time enrolled;
  std::string host;
  uint32_t pid = 0;
  // As v1::ImportSource has them, if it is an import's.
  std::string import_id;
  std::vector<std::string> log_ids;
  // As storage::Member says.
  bool tracked = false;
  // Null in a view from ReadSlots.
  std::shared_ptr<const storage::WriterStatus> status;

  bool Imports(const std::vector<std::string>& any_of_log_ids) const {
    return std::ranges::find_first_of(log_ids, any_of_log_ids) != log_ids.end();
  }
};

struct AttemptInfo {
  std::string id;
  absl::Time started;
  uint32_t world_size = 0;
  uint32_t restart_count = 0;
  std::optional<int64_t> resume_step;
  // Of a resume: the step at which its curves begin.
  std::optional<int64_t> resumed_at;
  // One that never got as far as training hides nothing.
  bool supersedes = true;
};

// One run's writers and attempts at one moment. Runs of one name share their id and their shards.
struct RunView {
  // In `shards`, for a writer of another run.
  static constexpr size_t kElsewhere = std::numeric_limits<size_t>::max();

  std::string id;
  // With "~N" for an earlier run of the name.
  std::string name;
  // That N, or 0.
  uint32_t number = 0;
  absl::Time created;
  std::optional<v1::Stop> stop;
  // Oldest first.
  std::vector<AttemptInfo> attempts;
  // What the watchdog knows its reopenings by, as if they were attempts.
  std::vector<std::string> reopening_ids;
  // In order of attempt, rank and start.
  std::vector<WriterInfo> writers;
  // For each shard, the index in `writers` of each slot.
  std::map<uint32_t, std::vector<size_t>> shards;

  // Null for a writer of another run, or one that enrolled after this view was taken.
  const WriterInfo* WriterAt(Slot slot) const {
    const auto shard = shards.find(slot.shard);
    if (shard == shards.end() || slot.index >= shard->second.size()) return nullptr;
    const size_t index = shard->second[slot.index];
    return index == kElsewhere ? nullptr : &writers[index];
  }

  // Empty for a side job.
  std::string AttemptIdOf(const WriterInfo& writer) const {
    return writer.attempt == WriterInfo::kNoAttempt ? "" : attempts[writer.attempt].id;
  }

  // Empty if it has none.
  std::string LatestAttemptId() const { return attempts.empty() ? "" : attempts.back().id; }

  // Whether what was filed under this attempt, or under "" by a side job, is this run's.
  bool Owns(std::string_view attempt_id) const;

  // Sorts `writers`, and points their slots in `shards` at them.
  void IndexWriters();
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_RUN_VIEW_H_
