#ifndef OUTFEED_SERVER_STORE_ROCKSDB_SPACE_RECLAIMER_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_SPACE_RECLAIMER_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/store/store.h"

namespace rocksdb {
class DB;
}

namespace outfeed {

// Gives the space of deleted keys back. RocksDB does that by itself only as new writes arrive, and
// only where they do, so a sealed journal or a deleted run could keep its space for ever. Any
// thread may call it.
class SpaceReclaimer {
 public:
  void NoteDeletion(std::string_view partition, const KeyRange& range, uint64_t freed_bytes);

  // Takes up the deletions that an earlier process did not see through.
  void NoteTombstones(rocksdb::DB& db);

  // The space of purges, such as a run's, is always worth the work. That of everyday deletions
  // waits for a pause in writing.
  bool IsWorthwhile(rocksdb::DB& db, bool paused);
  void Reclaim(rocksdb::DB& db, bool paused);

  // Ends the work under way, and all later work.
  void Abandon() { abandon_ = true; }

 private:
  struct Deletions {
    // Of full keys, by their partition and tag.
    std::map<std::string, KeyRange> ranges;
    uint64_t freed_bytes = 0;

    void Add(const std::string& group, const KeyRange& range);
    void Add(const Deletions& other);
  };

  absl::Mutex mutex_;
  Deletions everyday_ ABSL_GUARDED_BY(mutex_);
  Deletions purges_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> abandon_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_SPACE_RECLAIMER_H_
