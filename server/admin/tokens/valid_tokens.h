// A data folder lists its valid tokens beside the store. So a store that is put back to an earlier
// state, by a restore or a salvage, does not bring back those that were revoked since.

#ifndef OUTFEED_SERVER_ADMIN_TOKENS_VALID_TOKENS_H_
#define OUTFEED_SERVER_ADMIN_TOKENS_VALID_TOKENS_H_

#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/admin/tokens/records.pb.h"
#include "server/store/data_folder.h"
#include "server/store/store.h"

namespace outfeed {

// The text of DataFolder::secured_mark_path: a sentence, and then each token's digest on a line.
std::string ListValidTokens(const storage::AccessRecord& record);

// Those of a file's lines that are digests. None if there is no such file.
std::set<std::string> ReadDigests(const std::string& path);

// The digests that the folder lists. None if it has no list, since a server always has a token.
inline std::set<std::string> ReadValidTokens(const DataFolder& folder) {
  return ReadDigests(folder.secured_mark_path());
}

// Returns their names.
absl::StatusOr<std::vector<std::string>> RevokeEach(
    absl::FunctionRef<bool(const std::string& digest)> chosen, Store& store);

// Revokes the store's tokens that are not `valid`. Returns a sentence that names them, after a line
// break, or nothing if there were none.
absl::StatusOr<std::string> RevokeAllBut(const std::set<std::string>& valid, Store& store);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_TOKENS_VALID_TOKENS_H_
