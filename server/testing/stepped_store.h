#ifndef OUTFEED_SERVER_TESTING_STEPPED_STORE_H_
#define OUTFEED_SERVER_TESTING_STEPPED_STORE_H_

#include <functional>

#include "server/store/store.h"
#include "status/macros.h"

namespace outfeed {

// Lets a test stage races and crashes on a real engine, as MemoryStore does on itself.
class SteppedStore : public Store {
 public:
  explicit SteppedStore(Store& engine) : engine_(engine) {}

  // Called before each operation, and after each insert and compare-and-set. It may use the store;
  // an error fails the operation there. Set it while no thread is inside.
  std::function<absl::Status()> before_step;

  absl::Status Insert(std::span<const Entry> entries) override {
    OUTFEED_RETURN_IF_ERROR(Step());
    OUTFEED_RETURN_IF_ERROR(engine_.Insert(entries));
    return Step();
  }

  absl::StatusOr<std::optional<std::string>> Get(std::string_view partition,
                                                 std::string_view key) override {
    OUTFEED_RETURN_IF_ERROR(Step());
    return engine_.Get(partition, key);
  }

  absl::Status Scan(std::string_view partition, std::span<const KeyRange> ranges,
                    absl::FunctionRef<bool(std::string_view, std::string_view)> visit) override {
    OUTFEED_RETURN_IF_ERROR(Step());
    return engine_.Scan(partition, ranges, visit);
  }

  absl::Status Delete(std::string_view partition, std::span<const KeyRange> ranges) override {
    OUTFEED_RETURN_IF_ERROR(Step());
    return engine_.Delete(partition, ranges);
  }

  absl::StatusOr<bool> CompareAndSet(std::string_view partition, std::string_view key,
                                     const std::optional<std::string>& expected,
                                     std::string_view value) override {
    OUTFEED_RETURN_IF_ERROR(Step());
    OUTFEED_ASSIGN_OR_RETURN(const bool set,
                             engine_.CompareAndSet(partition, key, expected, value));
    OUTFEED_RETURN_IF_ERROR(Step());
    return set;
  }

 private:
  absl::Status Step() const { return before_step ? before_step() : absl::OkStatus(); }

  Store& engine_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TESTING_STEPPED_STORE_H_
