// What a library must know of the process that it lives in: its forks, locks and threads.

#ifndef OUTFEED_CLIENT_CPP_BASE_PROCESS_H_
#define OUTFEED_CLIENT_CPP_BASE_PROCESS_H_

#include <pthread.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace outfeed {

std::string HostName();

// For a lock that may be held for good, as when a signal handler has interrupted its holder.
bool TryLockForASecond(absl::Mutex& mutex) ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true, mutex);

// Rises by one in the child of each fork, so an object can tell that it was inherited. Forks are
// counted from the first call of this or of ForkCount.
uint64_t ForkGeneration();

// How many times this process has forked.
uint64_t ForkCount();

// An exclusive flock that a forked child does not inherit.
class FileLock {
 public:
  // Makes the file if need be. Gives null if the lock is held elsewhere.
  static absl::StatusOr<std::unique_ptr<FileLock>> TryAcquire(const std::filesystem::path& path);

  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  explicit FileLock(int descriptor) : descriptor_(descriptor) {}

  const int descriptor_;
  const uint64_t generation_ = ForkGeneration();
};

// A thread that takes none of the program's signals, and that is never waited for without a limit.
class BackgroundThread {
 public:
  BackgroundThread() = default;
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  // Leaves the thread to run on, so `work` must keep alive whatever it uses.
  ~BackgroundThread();

  // `name` has at most 15 bytes.
  absl::Status Start(const char* name, std::function<void()> work);

  // Returns false if the thread is still running at the deadline.
  bool JoinBy(absl::Time deadline);

 private:
  std::optional<pthread_t> thread_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_BASE_PROCESS_H_
