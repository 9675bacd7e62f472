#ifndef OUTFEED_SERVER_STORE_ROCKSDB_SYNC_MARK_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_SYNC_MARK_H_

#include <cstdint>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace outfeed {

// A file that says how many changes RocksDB has made durable, at least. RocksDB cannot tell a log
// that was cut short or deleted from one that a crash tore, and would open without those changes.
//
// It is written after each sync and is never synced itself, so it may lag but is never ahead. Any
// thread may call it.
class SyncMark {
 public:
  // 0 if the file is absent or unreadable.
  static uint64_t Read(const std::string& store_path);

  explicit SyncMark(const std::string& store_path);
  ~SyncMark();

  void Advance(uint64_t sequence);
  // As far as this object has been advanced.
  uint64_t sequence();

 private:
  const std::string path_;
  absl::Mutex mutex_;
  int descriptor_ ABSL_GUARDED_BY(mutex_) = -1;
  uint64_t sequence_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_SYNC_MARK_H_
