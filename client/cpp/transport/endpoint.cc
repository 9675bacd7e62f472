#include "client/cpp/transport/endpoint.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cpp/base/environment.h"
#include "formats/text/quote.h"

namespace outfeed {
namespace {

bool IsVisibleAscii(std::string_view text) {
  return std::ranges::all_of(text, absl::ascii_isgraph);
}

bool IsHostAndPort(std::string_view server) {
  const size_t colon = server.rfind(':');
  if (colon == std::string_view::npos || colon == 0 || !IsVisibleAscii(server)) return false;
  const std::string_view host = server.substr(0, colon), port = server.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  int number = 0;
  return host.find_first_of(bracketed ? "/?#@" : "/?#@:[]%") == std::string_view::npos &&
         std::ranges::all_of(port, absl::ascii_isdigit) && absl::SimpleAtoi(port, &number) &&
         number >= 1 && number <= 65535;
}

}  // namespace

std::vector<std::string> SplitAddresses(std::string_view server) {
  std::vector<std::string> addresses = absl::StrSplit(server, ',');
  for (std::string& address : addresses) absl::StripAsciiWhitespace(&address);
  return addresses;
}

bool LeadToOneStore(std::string_view server, std::string_view other) {
  const std::vector<std::string> addresses = SplitAddresses(server);
  return std::ranges::find_first_of(addresses, SplitAddresses(other)) != addresses.end();
}

absl::StatusOr<Endpoint> Endpoint::Resolve(std::string_view server, std::string_view token) {
  const std::string_view origin = server.empty() ? "OUTFEED_SERVER" : "the server's address";
  if (server.empty()) server = absl::StripAsciiWhitespace(EnvironmentVariable("OUTFEED_SERVER"));
  const bool is_unnamed = server.empty();
  if (is_unnamed) server = kDefaultServer;
  if (!std::ranges::all_of(SplitAddresses(server), IsHostAndPort)) {
    return absl::InvalidArgumentError(absl::StrCat(origin, " is ", Quoted(server),
                                                   "; give HOST:PORT, such as ", kDefaultServer,
                                                   ", or several with commas between them"));
  }
  token = absl::StripAsciiWhitespace(token.empty() ? EnvironmentVariable("OUTFEED_TOKEN") : token);
  if (!IsVisibleAscii(token)) {
    return absl::InvalidArgumentError("the token may hold only ASCII letters, digits and marks");
  }
  return Endpoint{std::string(server), std::string(token), is_unnamed};
}

bool Endpoint::IsLoopback() const {
  const std::string host = absl::AsciiStrToLower(server.substr(0, server.rfind(':')));
  if (in_addr address; inet_pton(AF_INET, host.c_str(), &address) == 1) {
    return address.s_addr == 0 || ntohl(address.s_addr) >> 24 == 127;
  }
  return host == "localhost" || absl::EndsWith(host, ".localhost") || host == "[::1]" ||
         host == "[::]";
}

}  // namespace outfeed
