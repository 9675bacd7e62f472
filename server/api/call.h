#ifndef OUTFEED_SERVER_API_CALL_H_
#define OUTFEED_SERVER_API_CALL_H_

#include <atomic>

#include "absl/status/status.h"

namespace outfeed {

// What a handler knows of the request that it serves, whichever face it came through.
// Any thread may use it.
class Call {
 public:
  // Whether the caller has gone or its deadline has passed. Cheap enough for an inner loop.
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }
  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  absl::Status CheckLive() const {
    return cancelled() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  }

 private:
  std::atomic<bool> cancelled_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_API_CALL_H_
