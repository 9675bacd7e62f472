#ifndef OUTFEED_SERVER_ADMIN_TOKENS_TOKEN_STORE_H_
#define OUTFEED_SERVER_ADMIN_TOKENS_TOKEN_STORE_H_

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "outfeed/v1/access.pb.h"
#include "server/admin/tokens/certificates.h"
#include "server/admin/tokens/records.pb.h"
#include "server/base/clock.h"
#include "server/base/grant.h"
#include "server/store/store.h"

namespace outfeed {

// Of a store with several servers: one whose copy of the tokens is older than this does not claim
// that a token is unknown. So a token that has been stored for this long is never refused by
// mistake.
inline constexpr absl::Duration kMaxTokenStaleness = absl::Milliseconds(1500);

// Empty if the store was never secured.
absl::StatusOr<storage::AccessRecord> ReadAccessRecord(Store& store);
inline bool IsSecured(const storage::AccessRecord& record) {
  return !record.authority_certificate().empty();
}

// The infinite future if it has none.
absl::Time ExpiryOf(const v1::AccessToken& token);

// Changes a store's tokens. It keeps nothing in memory. Any thread may call it, and calls block.
class TokenStore {
 public:
  // The token that the server makes for its operator.
  static constexpr char kAdminName[] = "admin";

  TokenStore(Store& store, Clock clock) : store_(store), clock_(std::move(clock)) {}

  // Gives the store an authority unless it has one. From then on its servers ask for tokens.
  absl::Status Secure();

  // Whether some token could make any other, now and for ever.
  absl::StatusOr<bool> HasLastingAdmin();

  // Makes `secret` the token named kAdminName. Unless `replace`, it returns false and changes
  // nothing if there is a lasting admin.
  absl::StatusOr<bool> SetAdmin(std::string_view secret, bool replace);

  // The methods of access.proto, which is their reference.
  absl::StatusOr<v1::AccessToken> Create(const Grant& caller, const v1::CreateTokenRequest& request,
                                         std::string_view secret);
  absl::Status List(const Grant& caller, v1::ListTokensResponse& response);
  // Returns the names of the tokens that went with it.
  absl::StatusOr<std::vector<std::string>> Revoke(const Grant& caller, std::string_view name,
                                                  const std::set<std::string>& keep);

 private:
  Store& store_;
  const Clock clock_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_TOKENS_TOKEN_STORE_H_
