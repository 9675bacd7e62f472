#ifndef OUTFEED_SERVER_TRANSPORT_ADDRESS_H_
#define OUTFEED_SERVER_TRANSPORT_ADDRESS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace outfeed {

// Of one request, on either transport.
inline constexpr int kMaxMessageSize = 64 << 20;

// Where to listen.
struct Address {
  // Without brackets.
  std::string host;
  // 0 picks a free one.
  int port = 0;

  // From "HOST:PORT" or "[IPV6]:PORT".
  static std::optional<Address> Parse(std::string_view text);
  std::string ToString() const;
  bool IsLoopback() const;
};

// Tries the address, in order to name the cause if it cannot be had; the libraries that listen do
// not tell it. `flag` is the one that chooses another.
absl::Status CheckBindable(const Address& address, std::string_view flag);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_ADDRESS_H_
