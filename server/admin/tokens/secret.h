// A token's text: "outfeed_", 256 random bits, and perhaps a dot and the certificate of the
// authority that clients are to trust.

#ifndef OUTFEED_SERVER_ADMIN_TOKENS_SECRET_H_
#define OUTFEED_SERVER_ADMIN_TOKENS_SECRET_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace outfeed {

// That nobody can guess.
absl::StatusOr<std::string> RandomBytes(size_t size);

// `authority_der` may be empty.
absl::StatusOr<std::string> NewToken(std::string_view authority_der);

// The part before the dot.
inline std::string_view SecretOf(std::string_view token) {
  return token.substr(0, token.find('.'));
}

// What is stored. The secret is too random to guess, so the hash needs no salt and no slowness.
std::string DigestOf(std::string_view token);

// The token in an `authorization` header's value. Empty if it has none.
std::string_view BearerToken(std::string_view authorization);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_TOKENS_SECRET_H_
