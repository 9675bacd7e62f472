#include "client/cpp/transport/trust.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/base/environment.h"
#include "sockets/owner.h"

namespace outfeed {
namespace {

constexpr std::string_view kUntrustedPayload = "outfeed/untrusted-server";

absl::Status CheckDefaultServer() {
  const absl::StatusOr<uid_t> owner = OwnerOfListener({"127.0.0.1", 7411});
  if (owner.ok() && IsSelfOrRoot(*owner)) return absl::OkStatus();
  if (absl::IsNotFound(owner.status())) {
    return absl::UnavailableError(absl::StrCat("no Outfeed server answers at ", kDefaultServer,
                                               "; check that outfeed-server is running"));
  }
  const std::string cause =
      owner.ok() ? absl::StrCat("another user (uid ", *owner, ") holds that port")
                 : absl::StrCat("this system does not say which user holds that port (",
                                owner.status().message(), ")");
  absl::Status status = absl::UnavailableError(absl::StrCat(
      "nothing is sent to ", kDefaultServer, ", since ", cause,
      "; name your own server in OUTFEED_SERVER, or trust this one with OUTFEED_SERVER=",
      kDefaultServer));
  status.SetPayload(kUntrustedPayload, absl::Cord());
  return status;
}

bool IsOnThisMachine(std::string_view server) {
  return std::ranges::all_of(SplitAddresses(server), [](const std::string& address) {
    return Endpoint{address}.IsLoopback();
  });
}

}  // namespace

absl::Status CheckUsableWithoutTls(const Endpoint& endpoint) {
  if (endpoint.is_unnamed) return CheckDefaultServer();
  if (endpoint.token.empty() || IsOnThisMachine(endpoint.server) ||
      EnvironmentVariable("OUTFEED_TLS_OPTIONAL") == "1") {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError(
      absl::StrCat("the token is not sent to ", endpoint.server,
                   ", since without TLS it would cross the network in clear; set OUTFEED_TLS_CA, "
                   "or OUTFEED_TLS_OPTIONAL=1 if you trust the network"));
}

bool MeansUntrustedServer(const absl::Status& status) {
  return status.GetPayload(kUntrustedPayload).has_value();
}

}  // namespace outfeed
