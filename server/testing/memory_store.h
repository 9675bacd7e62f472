#ifndef OUTFEED_SERVER_TESTING_MEMORY_STORE_H_
#define OUTFEED_SERVER_TESTING_MEMORY_STORE_H_

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/store/store.h"

namespace outfeed {

// A Store for tests that gives no more than the interface promises: inserts land one key at a time
// and in reverse order, and scans see concurrent writes.
class MemoryStore : public Store {
 public:
  // Called before each step of each operation, with no lock held. It may use the store, to stage a
  // race; an error fails the operation there, to stage a crash. Set it while no thread is inside.
  std::function<absl::Status()> before_step;

  absl::Status Insert(std::span<const Entry> entries) override;
  absl::StatusOr<std::optional<std::string>> Get(std::string_view partition,
                                                 std::string_view key) override;
  absl::Status Scan(std::string_view partition, std::span<const KeyRange> ranges,
                    absl::FunctionRef<bool(std::string_view, std::string_view)> visit) override;
  absl::Status Delete(std::string_view partition, std::span<const KeyRange> ranges) override;
  absl::StatusOr<bool> CompareAndSet(std::string_view partition, std::string_view key,
                                     const std::optional<std::string>& expected,
                                     std::string_view value) override;

  // By partition and key.
  using Contents = std::map<std::pair<std::string, std::string>, std::string>;
  Contents contents();

 private:
  absl::Status Step() const { return before_step ? before_step() : absl::OkStatus(); }

  absl::Mutex mutex_;
  Contents contents_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TESTING_MEMORY_STORE_H_
