#include "server/series/expansion_lease.h"

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace outfeed {
namespace {

constexpr size_t kMaxTotalBytes = 96 << 20;
// Readers of quiet runs need so little that they never queue behind those of a busy one.
constexpr size_t kFreeBytes = 1 << 20;

absl::Mutex mutex(absl::kConstInit);
size_t total_bytes ABSL_GUARDED_BY(mutex) = 0;

}  // namespace

ExpansionLease::~ExpansionLease() {
  if (bytes_ == 0) return;
  absl::MutexLock lock(mutex);
  total_bytes -= bytes_;
}

void ExpansionLease::Grow(size_t bytes) {
  if (bytes <= kFreeBytes) return;
  const auto has_room = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex) {
    return bytes_ > 0 || total_bytes == 0 || total_bytes + bytes <= kMaxTotalBytes;
  };
  absl::MutexLock lock(mutex, absl::Condition(&has_room));
  total_bytes += bytes;
  bytes_ += bytes;
}

}  // namespace outfeed
