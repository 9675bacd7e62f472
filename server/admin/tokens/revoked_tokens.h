#ifndef OUTFEED_SERVER_ADMIN_TOKENS_REVOKED_TOKENS_H_
#define OUTFEED_SERVER_ADMIN_TOKENS_REVOKED_TOKENS_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "server/admin/tokens/records.pb.h"
#include "server/store/data_folder.h"
#include "server/store/store.h"

namespace outfeed {

// A shared store is restored by its own tools, which bring back the tokens of that moment. So each
// server lists in its data folder the tokens that it has seen go, and revokes them if they return.
// For one thread at a time.
class RevokedTokens {
 public:
  explicit RevokedTokens(const DataFolder& folder);

  // As ReadAccessRecord, but without those.
  absl::StatusOr<storage::AccessRecord> ReadOthers(Store& store);

 private:
  void Remember(const std::string& digest);

  std::string path_;
  // Both hold digests.
  std::set<std::string> revoked_;
  std::set<std::string> valid_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_TOKENS_REVOKED_TOKENS_H_
