#ifndef OUTFEED_SERVER_ADMIN_RESTORE_H_
#define OUTFEED_SERVER_ADMIN_RESTORE_H_

#include <string>

#include "absl/status/statusor.h"

namespace outfeed {

// Makes the store of `data_folder`, which must have none, from a backup. The store appears only
// once it has been read back and found the same. It has those of the backup's tokens that the
// folder lists as valid; if there is no list, all with `keep_tokens`, and otherwise none. Both
// return a report for people.
absl::StatusOr<std::string> Restore(const std::string& backup, const std::string& data_folder,
                                    bool keep_tokens);

absl::StatusOr<std::string> VerifyBackup(const std::string& backup);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_RESTORE_H_
