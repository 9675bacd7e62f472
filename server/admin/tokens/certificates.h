// Making and checking X.509 certificates. All text is PEM.

#ifndef OUTFEED_SERVER_ADMIN_TOKENS_CERTIFICATES_H_
#define OUTFEED_SERVER_ADMIN_TOKENS_CERTIFICATES_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

struct ssl_st;

namespace outfeed {

struct KeyPair {
  // The holder's certificate first, and then any that lead to its authority.
  std::string certificates;
  std::string key;

  bool operator==(const KeyPair&) const = default;
};

absl::StatusOr<KeyPair> NewAuthority(absl::Time now);

// For a server that is reached by any of `names`, which are host names and IP addresses. It lasts
// a year.
absl::StatusOr<KeyPair> IssueCertificate(const KeyPair& authority,
                                         std::span<const std::string> names, absl::Time now);

// Of the first certificate.
absl::StatusOr<std::string> ToDer(std::string_view certificates);
absl::StatusOr<absl::Time> ExpiryOf(std::string_view certificates);

// Fails unless the key is readable and belongs to the first certificate.
absl::Status CheckKeyPair(const KeyPair& pair);

// Has one OpenSSL connection present `pair`. If there are `client_authorities`, the peer must
// present a certificate that one of them signed.
absl::Status ConfigureConnection(ssl_st& connection, const KeyPair& pair,
                                 std::string_view client_authorities);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_TOKENS_CERTIFICATES_H_
