#ifndef OUTFEED_SERVER_BASE_RELOADABLE_H_
#define OUTFEED_SERVER_BASE_RELOADABLE_H_

#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace outfeed {

// A setting that the config file may replace while it is in use. Work that has got the old value
// finishes with it. Any thread may call it.
template <typename Value>
class Reloadable {
 public:
  explicit Reloadable(Value value) : value_(std::make_shared<const Value>(std::move(value))) {}

  std::shared_ptr<const Value> Get() const {
    absl::ReaderMutexLock lock(mutex_);
    return value_;
  }

  void Set(Value value) {
    auto fresh = std::make_shared<const Value>(std::move(value));
    absl::MutexLock lock(mutex_);
    value_.swap(fresh);
  }

 private:
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Value> value_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_RELOADABLE_H_
