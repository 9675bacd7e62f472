#ifndef OUTFEED_SERVER_BASE_CALL_H_
#define OUTFEED_SERVER_BASE_CALL_H_

#include <atomic>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "server/base/grant.h"

namespace outfeed {

// What a handler knows of the request that it serves, whichever transport it came through.
// Any thread may use it.
class Call {
 public:
  // For the server's own work.
  Call() = default;
  explicit Call(std::shared_ptr<const Grant> grant) : grant_(std::move(grant)) {}

  const Grant& grant() const { return grant_ == nullptr ? Grant::Everything() : *grant_; }

  // Whether the caller has gone or its deadline has passed. Cheap enough for an inner loop.
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }
  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  absl::Status CheckLive() const {
    return cancelled() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  }

 private:
  const std::shared_ptr<const Grant> grant_ = nullptr;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_CALL_H_
