#ifndef OUTFEED_SERVER_BASE_PERIODIC_TASK_H_
#define OUTFEED_SERVER_BASE_PERIODIC_TASK_H_

#include <pthread.h>

#include <functional>
#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "server/base/clock.h"

namespace outfeed {

// A thread that waits, does a task, and waits again. Declare it after all that the task uses, so
// that it stops first. Its owner calls Start and Stop, one thread at a time.
class PeriodicTask {
 public:
  ~PeriodicTask() { Stop(); }

  // Call it at most once. `name` is the thread's, of at most 15 bytes.
  void Start(const char* name, Clock clock, absl::Duration interval, std::function<void()> task) {
    interval_ = interval;
    thread_ = std::thread([this, name, clock = std::move(clock), task = std::move(task)] {
      pthread_setname_np(pthread_self(), name);
      while (!clock.WaitFor(interval_, stop_)) task();
    });
  }

  // Ends the wait, or waits for the task under way.
  void Stop() {
    if (!thread_.joinable()) return;
    stop_.Notify();
    thread_.join();
  }

  // These two are for the task itself.
  void set_interval(absl::Duration interval) { interval_ = interval; }
  bool stopping() const { return stop_.HasBeenNotified(); }

 private:
  absl::Duration interval_;
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_PERIODIC_TASK_H_
