#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_ENDPOINT_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_ENDPOINT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace outfeed {

inline constexpr std::string_view kDefaultServer = "127.0.0.1:7411";

// A server, and what to tell it to be let in.
struct Endpoint {
  // An empty `server` is taken from OUTFEED_SERVER, or else is 127.0.0.1:7411. An empty `token` is
  // taken from OUTFEED_TOKEN. Fails if either is malformed.
  static absl::StatusOr<Endpoint> Resolve(std::string_view server, std::string_view token);

  bool IsLoopback() const;

  // HOST:PORT, or several with commas between them, all of servers that share one store.
  std::string server;
  std::string token;
  // The server is kDefaultServer, and the user has not said so, and thereby that it is trusted.
  bool is_unnamed = false;
};

std::vector<std::string> SplitAddresses(std::string_view server);

// Whether the lists have an address in common. So a spool is still known as a cluster's own after
// servers were added or removed.
bool LeadToOneStore(std::string_view server, std::string_view other);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_ENDPOINT_H_
