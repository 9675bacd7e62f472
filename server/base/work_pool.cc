#include "server/base/work_pool.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <latch>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/base/metrics.h"

namespace outfeed {
namespace {

// What a queued call costs beyond its request, so that tiny requests cannot queue without end.
constexpr size_t kTaskOverheadBytes = 16 << 10;

}  // namespace

struct WorkPool::Meters {
  explicit Meters(const std::string& pool)
      : threads("outfeed_pool_threads", "Threads of a pool.", {{"pool", pool}}),
        waiting("outfeed_pool_queued_tasks", "Tasks that wait for a thread.", {{"pool", pool}}),
        waiting_bytes("outfeed_pool_queued_bytes", "Bytes that count against a queue's limit.",
                      {{"pool", pool}}),
        busy("outfeed_pool_busy_seconds_total", "Time that threads spent on tasks.",
             {{"pool", pool}}),
        refused("outfeed_pool_refused_tasks_total", "Tasks refused by a full queue.",
                {{"pool", pool}}) {}

  metrics::Gauge threads;
  metrics::Gauge waiting;
  metrics::Gauge waiting_bytes;
  metrics::Counter busy;
  metrics::Counter refused;
};

WorkPool::WorkPool(Options options)
    : options_(std::move(options)), meters_(std::make_unique<Meters>(options_.name)) {
  meters_->threads.Set(options_.threads);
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
      meters_->refused.Add();
      return absl::ResourceExhaustedError(
          absl::StrFormat("the server's %s queue is full (its limit is %d bytes); try again later",
                          options_.name, options_.max_queued_bytes));
    }
    queued_bytes_ += bytes;
    ++unfinished_;
    queue_.push_back({bytes, std::move(task)});
    meters_->waiting.Set(queue_.size());
    meters_->waiting_bytes.Set(queued_bytes_);
  }
  wake_.Signal();
  return absl::OkStatus();
}

void WorkPool::Submit(absl::AnyInvocable<void() &&> task) {
  {
    absl::MutexLock lock(mutex_);
    ++unfinished_;
    queue_.push_back({0, std::move(task)});
    meters_->waiting.Set(queue_.size());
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
  const auto idle = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return unfinished_ == 0; };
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
      meters_->waiting.Set(queue_.size());
      meters_->waiting_bytes.Set(queued_bytes_);
    }
    const auto start = std::chrono::steady_clock::now();
    std::exchange(task.run, nullptr)();
    meters_->busy.Add(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    absl::MutexLock lock(mutex_);
    --unfinished_;
  }
}

}  // namespace outfeed
