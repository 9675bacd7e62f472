#ifndef OUTFEED_SERVER_STORE_ROCKSDB_DISK_RESERVE_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_DISK_RESERVE_H_

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace outfeed {

// Keeps room on the disk for deleting, which takes space before it gives any back. The store stops
// short of that room, and a file holds it against other programs once the disk runs low. Any
// thread may call it.
class DiskReserve {
 public:
  explicit DiskReserve(const std::string& folder);

  // Of the disk. The largest number if the file system does not say.
  uint64_t capacity_bytes() const;
  // With what the file holds.
  uint64_t free_bytes() const;
  uint64_t wanted_bytes() const { return wanted_bytes_; }

  // RESOURCE_EXHAUSTED if there is no room for more data.
  absl::Status CheckRoom();

  // Whether so much can be written without touching the reserve.
  bool Fits(uint64_t bytes) const { return free_bytes() > wanted_bytes_ + bytes; }

  // Sizes the reserve for a store of `store_bytes`, and takes as much of it as can be had.
  void Adjust(uint64_t store_bytes);

  // Gives the file's space up, for some seconds at least.
  void Spend();
  bool spending();

 private:
  const std::string folder_;
  const std::string path_;
  std::atomic<uint64_t> wanted_bytes_ = 0;
  std::atomic<uint64_t> held_bytes_ = 0;
  std::atomic<bool> full_ = false;
  absl::Mutex mutex_;
  absl::Time spent_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_DISK_RESERVE_H_
