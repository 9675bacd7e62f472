#ifndef OUTFEED_SERVER_TESTING_MANUAL_CLOCK_H_
#define OUTFEED_SERVER_TESTING_MANUAL_CLOCK_H_

#include "absl/synchronization/mutex.h"
#include "server/base/clock.h"

namespace outfeed {

// A clock that moves only when it is told to, for one periodic task. It must outlive the task.
class ManualClock {
 public:
  Clock clock() {
    const auto now = [this] {
      absl::MutexLock lock(mutex_);
      return now_;
    };
    const auto wait = [this](absl::Duration duration, const absl::Notification& stop) {
      absl::MutexLock lock(mutex_);
      due_ = now_ + duration;
      while (!stop.HasBeenNotified()) {
        if (mutex_.AwaitWithTimeout(absl::Condition(this, &ManualClock::IsDue), kLook))
          return false;
      }
      return true;
    };
    return {now, wait};
  }

  // Returns once the task has done what fell due, and waits again.
  void Advance(absl::Duration duration) {
    absl::MutexLock lock(mutex_, absl::Condition(this, &ManualClock::IsWaiting));
    now_ += duration;
    mutex_.Await(absl::Condition(this, &ManualClock::IsWaiting));
  }

 private:
  // How often a wait looks for its notification.
  static constexpr absl::Duration kLook = absl::Milliseconds(1);

  bool IsDue() const { return due_ <= now_; }
  bool IsWaiting() const { return !IsDue(); }

  absl::Mutex mutex_;
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  absl::Time due_ = absl::InfinitePast();
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TESTING_MANUAL_CLOCK_H_
