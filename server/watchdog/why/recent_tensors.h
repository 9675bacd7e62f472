#ifndef OUTFEED_SERVER_WATCHDOG_WHY_RECENT_TENSORS_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_RECENT_TENSORS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/watchdog/why/raw_tensors.h"

namespace outfeed::watchdog {

// A run's latest raw tensors, on their way to the store. A fast job overwrites them many times
// between two flushes, which spares the disk. Any thread may call it.
class RecentTensors {
 public:
  // What all the runs of a server may hold.
  static constexpr size_t kMaxBytesInAll = 64 << 20;

  // `held` counts those bytes.
  RecentTensors(size_t max_bytes, std::atomic<int64_t>& held)
      : max_bytes_(max_bytes), held_(held) {}
  ~RecentTensors() { held_ -= bytes_; }

  void Add(std::vector<Elements> tensors);

  // Once it returns, all that was added before has been stored, or is lost with an error.
  absl::Status Flush(Store& store, std::string_view run_id);

 private:
  const size_t max_bytes_;
  std::atomic<int64_t>& held_;
  absl::Mutex flush_mutex_;
  absl::Mutex mutex_ ABSL_ACQUIRED_AFTER(flush_mutex_);
  std::deque<Elements> tensors_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_RECENT_TENSORS_H_
