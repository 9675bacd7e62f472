#include "server/api/work_pool.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"

namespace outfeed {
namespace {

// What a queued call costs beyond its request, so that tiny requests cannot queue without end.
constexpr size_t kTaskOverheadBytes = 16 << 10;

}  // namespace

WorkPool::WorkPool(Options options) : options_(std::move(options)) {
  for (int i = 0; i < options_.threads; ++i) threads_.emplace_back([this] { Work(); });
}

WorkPool::~WorkPool() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
  }
  wake_.SignalAll();
  for (std::thread& thread : threads_) thread.join();
}

absl::Status WorkPool::TrySubmit(size_t bytes, absl::AnyInvocable<void() &&> task) {
  bytes += kTaskOverheadBytes;
  {
    absl::MutexLock lock(mutex_);
    if (queued_bytes_ > 0 && queued_bytes_ + bytes > options_.max_queued_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrFormat("the server's %s queue is full (its limit is %d bytes); try again later",
                          options_.name, options_.max_queued_bytes));
    }
    queued_bytes_ += bytes;
    ++unfinished_;
    queue_.push_back({bytes, std::move(task)});
  }
  wake_.Signal();
  return absl::OkStatus();
}

void WorkPool::Submit(absl::AnyInvocable<void() &&> task) {
  {
    absl::MutexLock lock(mutex_);
    ++unfinished_;
    queue_.push_back({0, std::move(task)});
  }
  wake_.Signal();
}

void WorkPool::ParallelFor(size_t count, absl::FunctionRef<void(size_t)> body) {
  struct Progress {
    explicit Progress(size_t count) : done(count) {}
    std::atomic<size_t> next = 0;
    std::latch done;
  };
  // A helper that starts after the return finds no index left, and so never touches `body`.
  const auto progress = std::make_shared<Progress>(count);
  const auto work = [progress, count, body] {
    for (size_t i = progress->next++; i < count; i = progress->next++) {
      body(i);
      progress->done.count_down();
    }
  };
  for (size_t i = 1; i < std::min<size_t>(count, options_.threads); ++i) Submit(work);
  work();
  progress->done.wait();
}

bool WorkPool::has_backlog() {
  absl::MutexLock lock(mutex_);
  return !queue_.empty();
}

void WorkPool::WaitUntilIdle() {
  const auto idle = [this] { return unfinished_ == 0; };
  absl::MutexLock lock(mutex_, absl::Condition(&idle));
}

void WorkPool::Work() {
  pthread_setname_np(pthread_self(), options_.name.substr(0, 15).c_str());
  if (options_.niceness != 0) {
    // On Linux, the niceness of "process" 0 is the calling thread's alone.
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + options_.niceness);
  }
  while (true) {
    Task task;
    {
      absl::MutexLock lock(mutex_);
      while (queue_.empty() && !closing_) wake_.Wait(&mutex_);
      if (queue_.empty()) return;
      task = std::move(queue_.front());
      queue_.pop_front();
      queued_bytes_ -= task.bytes;
    }
    std::exchange(task.run, nullptr)();
    absl::MutexLock lock(mutex_);
    --unfinished_;
  }
}

}  // namespace outfeed
