#ifndef OUTFEED_SERVER_ADMIN_SALVAGE_FILE_RESCUE_H_
#define OUTFEED_SERVER_ADMIN_SALVAGE_FILE_RESCUE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace outfeed {

struct FileDamage {
  // For people: which file, and what of it.
  std::string what;
  // The full keys that it may have held.
  std::vector<KeyRange> keys;
};

// Copies every entry that passes its checksum from the RocksDB folder `from`, which it only reads,
// into the empty one `to`. What the copy holds may be older than what was lost, or refer to it.
absl::StatusOr<std::vector<FileDamage>> RescueFiles(const std::string& from, const std::string& to);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_SALVAGE_FILE_RESCUE_H_
