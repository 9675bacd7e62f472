#ifndef OUTFEED_SERVER_BASE_CLOCK_H_
#define OUTFEED_SERVER_BASE_CLOCK_H_

#include <concepts>
#include <functional>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"

namespace outfeed {

// The time, and waiting for it to pass: the system's, or a test's own. Any thread may call it.
class Clock {
 public:
  // Returns false once the duration has passed, or true as soon as the notification comes.
  using Wait = std::function<bool(absl::Duration, const absl::Notification&)>;

  Clock() = default;
  template <std::invocable Now>
    requires(!std::same_as<Now, Clock>)
  Clock(Now now) : now_(std::move(now)) {}  // NOLINT(google-explicit-constructor)
  Clock(std::function<absl::Time()> now, Wait wait)
      : now_(std::move(now)), wait_(std::move(wait)) {}

  absl::Time operator()() const { return now_(); }
  bool WaitFor(absl::Duration duration, const absl::Notification& stop) const {
    return wait_ ? wait_(duration, stop) : stop.WaitForNotificationWithTimeout(duration);
  }

 private:
  std::function<absl::Time()> now_ = absl::Now;
  Wait wait_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_CLOCK_H_
