#include "server/admin/tokens/secret.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "openssl/rand.h"
#include "openssl/sha.h"
#include "status/macros.h"

namespace outfeed {

absl::StatusOr<std::string> RandomBytes(size_t size) {
  std::string random(size, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(random.data()), random.size()) != 1) {
    return absl::InternalError("the system has no random numbers to make a token from");
  }
  return random;
}

absl::StatusOr<std::string> NewToken(std::string_view authority_der) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string random, RandomBytes(32));
  return absl::StrCat("outfeed_", absl::WebSafeBase64Escape(random),
                      authority_der.empty() ? "" : ".", absl::WebSafeBase64Escape(authority_der));
}

std::string DigestOf(std::string_view token) {
  const std::string_view secret = SecretOf(token);
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::string_view BearerToken(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return "";
  return absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
}

}  // namespace outfeed
