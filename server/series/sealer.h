#ifndef OUTFEED_SERVER_SERIES_SEALER_H_
#define OUTFEED_SERVER_SERIES_SEALER_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/series/blobs.h"
#include "server/series/shard_scheduler.h"

namespace outfeed {

namespace storage {
class RunRecord;
}  // namespace storage

// Seals shards in the background: at once when their journal is large, and otherwise within
// seconds, so that readers never have much of it to go through. Any thread may call it.
class Sealer {
 public:
  Sealer(BlobCache& blobs, int threads);

  BlobCache& blobs() { return blobs_; }
  ShardScheduler& scheduler() { return scheduler_; }

  // Tells of batches that have been added to the journal.
  void NoteBatches(const ShardId& shard, size_t batches, size_t bytes);

  // If the shard's journal has grown far faster than it is sealed, returns true and calls `resume`
  // once sealing has caught up. Writers wait for that, which bounds what a reader must hold.
  bool PauseIfBehind(const ShardId& shard, std::function<void()> resume);

  // Erases the streams of the shard's writers that `run` has as purged. It blocks.
  absl::Status ErasePurged(const storage::RunRecord& run, const ShardId& shard);

  // Seals all that it can within `timeout`, for a server that has stopped serving.
  void Drain(absl::Duration timeout);

 private:
  struct Backlog {
    // Bytes, plus a charge for each batch.
    size_t weight = 0;
    std::vector<std::function<void()>> paused;
  };

  absl::StatusOr<absl::Duration> Visit(const ShardId& shard);
  void Lighten(const ShardId& shard, size_t weight);

  BlobCache& blobs_;
  std::atomic<bool> draining_ = false;
  absl::Mutex mutex_;
  absl::flat_hash_map<ShardId, Backlog> backlogs_ ABSL_GUARDED_BY(mutex_);
  ShardScheduler scheduler_;
};

// Deletes all of a purged run but its tombstone.
absl::Status PurgeRun(Store& store, std::string_view run_id);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_SEALER_H_
