#ifndef OUTFEED_SERVER_STORE_SPACE_RECLAIMER_H_
#define OUTFEED_SERVER_STORE_SPACE_RECLAIMER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

namespace rocksdb {
class DB;
}

namespace outfeed {

// Gives the space of deleted keys back once writing pauses. RocksDB does that by itself only as new
// writes arrive, so an idle store would keep its sealed journal for ever. Any thread may call it.
class SpaceReclaimer {
 public:
  explicit SpaceReclaimer(rocksdb::DB& db);
  ~SpaceReclaimer();

  void NoteWrite() { writes_.fetch_add(1, std::memory_order_relaxed); }

  // Keys whose first `group_bytes` agree are compacted as one range.
  void NoteDeletion(std::string_view key, size_t group_bytes, size_t freed_bytes);

 private:
  // The lowest and highest deleted key of each group.
  using Ranges = std::map<std::string, std::pair<std::string, std::string>, std::less<>>;

  void ReclaimIfWorthwhile();

  rocksdb::DB& db_;
  std::atomic<uint64_t> writes_ = 0;
  absl::Mutex mutex_;
  Ranges ranges_ ABSL_GUARDED_BY(mutex_);
  uint64_t freed_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> abandon_ = false;
  absl::Notification closing_;
  std::thread thread_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_SPACE_RECLAIMER_H_
