#include "server/transport/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace outfeed {

std::optional<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  int port = 0;
  if (colon == std::string_view::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) ||
      port < 0 || port > 65535) {
    return std::nullopt;
  }
  std::string_view host = text.substr(0, colon);
  const bool well_formed = absl::ConsumePrefix(&host, "[") ? absl::ConsumeSuffix(&host, "]")
                                                           : !absl::StrContains(host, ':');
  if (!well_formed || host.empty()) return std::nullopt;
  return Address{std::string(host), port};
}

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

bool Address::IsLoopback() const {
  if (in_addr v4; inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
  if (in6_addr v6; inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::EqualsIgnoreCase(host, "localhost");
}

absl::Status CheckBindable(const Address& address, std::string_view flag) {
  const auto refusal = [&](std::string_view cause) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString(), ": ", cause,
                                               "; choose another address with ", flag));
  };
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found)) {
    return refusal(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  int error = 0;
  bool any_bound = false;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    const int descriptor = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const int on = 1;
    const bool bound = descriptor >= 0 &&
                       setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
                       bind(descriptor, each->ai_addr, each->ai_addrlen) == 0;
    if (!bound) error = errno;
    if (descriptor >= 0) close(descriptor);
    if (error == EADDRINUSE) return refusal("the port is already in use");
    any_bound |= bound;
  }
  return any_bound ? absl::OkStatus() : refusal(std::generic_category().message(error));
}

}  // namespace outfeed
