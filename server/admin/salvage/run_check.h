#ifndef OUTFEED_SERVER_ADMIN_SALVAGE_RUN_CHECK_H_
#define OUTFEED_SERVER_ADMIN_SALVAGE_RUN_CHECK_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace outfeed {

struct RunFindings {
  // For people, each with the name of its run.
  std::vector<std::string> losses;
  uint64_t runs = 0;
  uint64_t records = 0;
};

// Reads all the runs through, and finds what they refer to that is gone. `partitions` are all that
// the store has.
absl::StatusOr<RunFindings> CheckRuns(Store& store, std::span<const std::string> partitions);

// The same, and leaves every run readable, with a gap for each loss. So does a run get one that may
// have had something among `lost_keys`, which are full keys. Nothing else may be using the store.
absl::StatusOr<RunFindings> RepairRuns(Store& store, std::span<const std::string> partitions,
                                       std::span<const KeyRange> lost_keys);

// Whether any of `ranges` holds keys that begin with `prefix`.
bool Touches(std::span<const KeyRange> ranges, std::string_view prefix);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_SALVAGE_RUN_CHECK_H_
