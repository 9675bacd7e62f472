#include "server/admin/tokens/revoked_tokens.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/admin/tokens/token_store.h"
#include "server/admin/tokens/valid_tokens.h"
#include "server/base/log.h"
#include "status/macros.h"

namespace outfeed {

RevokedTokens::RevokedTokens(const DataFolder& folder)
    : path_(folder.revoked_tokens_path()), revoked_(ReadDigests(path_)) {}

void RevokedTokens::Remember(const std::string& digest) {
  revoked_.insert(digest);
  // The line break comes first, in case the last write was cut short.
  std::ofstream file(path_, std::ios::app);
  if ((file << '\n' << absl::BytesToHexString(digest)).flush() && SyncPath(path_).ok()) return;
  LogWarning(absl::StrCat("cannot note a revoked token in ", path_));
}

absl::StatusOr<storage::AccessRecord> RevokedTokens::ReadOthers(Store& store) {
  OUTFEED_ASSIGN_OR_RETURN(storage::AccessRecord record, ReadAccessRecord(store));
  // A store is empty for a while as it is restored.
  if (!store.shared() || !IsSecured(record)) return record;
  const auto is_revoked = [&](const std::string& digest) { return revoked_.contains(digest); };
  if (std::ranges::any_of(record.tokens(), is_revoked, &storage::TokenRecord::digest)) {
    OUTFEED_ASSIGN_OR_RETURN(const auto names, RevokeEach(is_revoked, store));
    for (const std::string& name : names) {
      LogWarning(absl::StrCat("a restore brought back the token ", name, "; it is revoked again"));
    }
    return ReadOthers(store);
  }
  std::set<std::string> valid;
  for (const storage::TokenRecord& token : record.tokens()) valid.insert(token.digest());
  for (const std::string& digest : valid_) {
    if (!valid.contains(digest)) Remember(digest);
  }
  valid_ = std::move(valid);
  return record;
}

}  // namespace outfeed
