#ifndef OUTFEED_SERVER_STORE_STORE_H_
#define OUTFEED_SERVER_STORE_STORE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace outfeed {

// Keys from `begin` up to but excluding `end`, compared as unsigned bytes.
struct KeyRange {
  std::string begin;
  std::string end;

  static KeyRange Only(std::string_view key);
  // `prefix` must have a byte other than 0xff.
  static KeyRange WithPrefix(std::string_view prefix);
  // Every key. None begins with 0xff.
  static KeyRange All() { return {"", "\xff"}; }
};

// All that the server asks of a database, and no more than a sharded one can give: keys are ordered
// only within a partition, and no operation is atomic across keys. Any thread may call it, and
// other servers may be using the same database.
//
// An operation that returned success is seen by all that start later, and survives any crash that
// a later write survives. One that returned an error may take effect in part or in whole, even
// after later ones.
class Store {
 public:
  static constexpr size_t kMaxValueBytes = 4 << 20;

  struct Entry {
    // Printable ASCII.
    std::string partition;
    std::string key;
    std::string value;
  };

  virtual ~Store() = default;

  // Durably adds values that never change. If a key exists, either value may remain.
  virtual absl::Status Insert(std::span<const Entry> entries) = 0;

  virtual absl::StatusOr<std::optional<std::string>> Get(std::string_view partition,
                                                         std::string_view key) = 0;

  // Visits the keys of `ranges`, which are disjoint and ascending, in order, until `visit` returns
  // false. It may or may not see what is written meanwhile.
  virtual absl::Status Scan(
      std::string_view partition, std::span<const KeyRange> ranges,
      absl::FunctionRef<bool(std::string_view key, std::string_view value)> visit) = 0;

  virtual absl::Status Delete(std::string_view partition, std::span<const KeyRange> ranges) = 0;

  // Durably sets a key if its value is `expected`, where nullopt means absent. False means that it
  // was not, and that nothing changed.
  virtual absl::StatusOr<bool> CompareAndSet(std::string_view partition, std::string_view key,
                                             const std::optional<std::string>& expected,
                                             std::string_view value) = 0;

  // One key of each of many partitions, in fewer round trips than Get would take. It may miss the
  // latest writes, so it serves to poll for changes.
  virtual absl::StatusOr<std::vector<std::optional<std::string>>> GetEach(
      std::span<const std::string> partitions, std::string_view key);

  // About how many bytes the keys and values of `ranges` take. An engine may estimate, but ranges
  // that hold nothing take 0. By default it adds up a scan.
  virtual absl::StatusOr<uint64_t> Size(std::string_view partition,
                                        std::span<const KeyRange> ranges);

  // Says that the next writes serve to free space. An engine whose disk is full gives up its
  // reserve for them.
  virtual void PrepareToFreeSpace() {}

  // Whether other servers may be using the database now.
  virtual bool shared() const { return false; }

  // Why batches cannot be stored now, if they cannot. It does not wait for the database.
  virtual absl::Status Health() { return absl::OkStatus(); }
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_STORE_H_
