// Whether a client uses TLS, whom it trusts, and how it proves itself. docs/security.md has the
// rules.

#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_TLS_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_TLS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace outfeed {

// All in PEM.
struct ClientTls {
  // The authorities to trust. Empty for the system's.
  std::string authorities;
  // The name that the server's certificate must have. Empty for the host of its address.
  std::string server_name;
  // For mutual TLS.
  std::string certificate;
  std::string key;
};

// From the OUTFEED_TLS_ variables and the authority that a token may carry; nullopt for no TLS. It
// reads the files anew, so that a renewed certificate is used at the next connection.
absl::StatusOr<std::optional<ClientTls>> ReadClientTls(std::string_view token);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_TLS_H_
