#ifndef OUTFEED_SERVER_STORE_EMBEDDED_STORE_H_
#define OUTFEED_SERVER_STORE_EMBEDDED_STORE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "server/store/store.h"

namespace outfeed {

// Where an entry lies among those of all partitions.
inline std::string FullKey(std::string_view partition, std::string_view key) {
  return absl::StrCat(partition, std::string_view("\0", 1), key);
}

struct SplitKey {
  std::string_view partition;
  std::string_view key;

  static SplitKey Of(std::string_view full_key) {
    const std::string_view partition = full_key.substr(0, full_key.find('\0'));
    return {partition, full_key.substr(std::min(partition.size() + 1, full_key.size()))};
  }
};

// A Store in a folder of this machine, and what only such a one can do.
class EmbeddedStore : public Store {
 public:
  // The whole store at one moment, just as a crash would have left it. It keeps the space of what
  // is deleted meanwhile, and must not outlive the store. Any thread may call it.
  class Snapshot {
   public:
    using Visit = absl::FunctionRef<bool(std::string_view partition, std::string_view key,
                                         std::string_view value)>;

    virtual ~Snapshot() = default;

    // Visits the entries from the FullKey `start` on, in that order, until `visit` returns false.
    // ABORTED once the store has had to recover from a failed write.
    virtual absl::Status Scan(std::string_view start, Visit visit) = 0;
  };

  struct Space {
    // Of the store's files.
    uint64_t used_bytes = 0;
    // On its disk, with the reserve that it holds.
    uint64_t free_bytes = 0;
    // Batches are refused when less than one and a half times this is free.
    uint64_t reserve_bytes = 0;
  };

  virtual absl::StatusOr<std::unique_ptr<Snapshot>> TakeSnapshot() = 0;

  virtual Space space() = 0;

  // Why batches are refused now, if they are. Reads may go on regardless.
  virtual absl::Status CheckWritable() = 0;

  // Reads every table file through, and fails with DATA_LOSS at the first bad checksum.
  virtual absl::Status VerifyFiles() = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_EMBEDDED_STORE_H_
