#ifndef OUTFEED_SERVER_BASE_WORK_POOL_H_
#define OUTFEED_SERVER_BASE_WORK_POOL_H_

#include <cstddef>
#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace outfeed {

// A fixed set of threads with a queue that is bounded in bytes. Any thread may call it.
class WorkPool {
 public:
  struct Options {
    // For thread names, metrics and errors: "decode".
    std::string name;
    int threads = 1;
    size_t max_queued_bytes = std::numeric_limits<size_t>::max();
    // Added to the threads' niceness, so that their work yields the CPU to ingest.
    int niceness = 0;
  };

  explicit WorkPool(Options options);
  // Runs all that is queued, and all that this queues in turn.
  ~WorkPool();

  // Queues a task that holds `bytes` of memory, or fails with RESOURCE_EXHAUSTED. An empty queue
  // takes a task of any size.
  absl::Status TrySubmit(size_t bytes, absl::AnyInvocable<void() &&> task);

  // Queues a task whose memory the caller bounds.
  void Submit(absl::AnyInvocable<void() &&> task);

  // Calls `body` for each of 0 to count - 1, on the calling thread and on any of the pool's that
  // come free, and returns when all calls have. A task of the pool may call it.
  void ParallelFor(size_t count, absl::FunctionRef<void(size_t)> body);

  // Whether tasks are waiting for a thread.
  bool has_backlog();

  // Returns once no task is queued or running.
  void WaitUntilIdle();

 private:
  struct Task {
    size_t bytes = 0;
    absl::AnyInvocable<void() &&> run;
  };

  struct Meters;

  void Work();

  const Options options_;
  const std::unique_ptr<const Meters> meters_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  std::deque<Task> queue_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Tasks that are queued or running.
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_WORK_POOL_H_
