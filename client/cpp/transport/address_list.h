// A client's server may be several addresses with commas between them, all of servers that share
// one store.

#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_ADDRESS_LIST_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_ADDRESS_LIST_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace outfeed {

// Without the spaces around them.
inline std::vector<std::string> SplitAddresses(std::string_view server) {
  std::vector<std::string> addresses = absl::StrSplit(server, ',');
  for (std::string& address : addresses) absl::StripAsciiWhitespace(&address);
  return addresses;
}

// Whether the lists have an address in common. So a spool is still known as a cluster's own after
// servers were added or removed.
inline bool LeadToOneStore(std::string_view server, std::string_view other) {
  const std::vector<std::string> addresses = SplitAddresses(server);
  return std::ranges::find_first_of(addresses, SplitAddresses(other)) != addresses.end();
}

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_ADDRESS_LIST_H_
