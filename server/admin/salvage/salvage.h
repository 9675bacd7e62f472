// Checking and salvaging a data folder that no server is using. Both return a report for people.

#ifndef OUTFEED_SERVER_ADMIN_SALVAGE_SALVAGE_H_
#define OUTFEED_SERVER_ADMIN_SALVAGE_SALVAGE_H_

#include <string>

#include "absl/status/statusor.h"

namespace outfeed {

// Checks every checksum, and reads every record of every run. DATA_LOSS if anything is amiss. It
// changes nothing.
absl::StatusOr<std::string> VerifyStore(const std::string& data_folder);

// Makes a sound store of what can still be read, and says what could not. That goes into `output`,
// a new data folder; or, if that is empty, it takes the place of the damaged store, which is kept
// beside it.
absl::StatusOr<std::string> Salvage(const std::string& data_folder, const std::string& output);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_SALVAGE_SALVAGE_H_
