#include "server/transport/auth/server_tls.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "formats/line_reader.h"
#include "formats/text/quote.h"
#include "server/base/log.h"
#include "server/base/metrics.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr absl::Duration kRenewalInterval = absl::Hours(30 * 24);
// Clients that have the authority from their token check for this name, whatever the address.
constexpr char kOwnServerName[] = "outfeed.internal";

bool IsHost(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-_.:*", c);
  });
}

std::vector<std::string> WithMachineNames(const std::vector<std::string>& given) {
  std::set<std::string> names(given.begin(), given.end());
  names.insert({kOwnServerName, "localhost", "127.0.0.1", "::1"});
  char text[NI_MAXHOST] = {};
  if (gethostname(text, sizeof(text) - 1) == 0 && IsHost(text)) names.insert(text);
  if (ifaddrs* interfaces = nullptr; getifaddrs(&interfaces) == 0) {
    for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr != nullptr &&
          getnameinfo(each->ifa_addr, sizeof(sockaddr_in6), text, sizeof(text), nullptr, 0,
                      NI_NUMERICHOST) == 0 &&
          IsHost(text)) {
        names.insert(text);
      }
    }
    freeifaddrs(interfaces);
  }
  return {names.begin(), names.end()};
}

absl::Status About(std::string_view what, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(what, ": ", status.message())};
}

absl::StatusOr<std::string> ReadCertificateFile(const std::string& path) {
  OUTFEED_ASSIGN_OR_RETURN(std::string text, ReadText(path, kMaxFileBytes));
  OUTFEED_RETURN_IF_ERROR(About(path, ExpiryOf(text).status()));
  return text;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ServerTls>> ServerTls::Load(Options options, Clock clock) {
  for (const std::string& name : options.names) {
    if (IsHost(name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(name), " is no host name or IP address for a certificate"));
  }
  std::unique_ptr<ServerTls> tls(new ServerTls(std::move(options), std::move(clock)));
  OUTFEED_RETURN_IF_ERROR(tls->Refresh());
  return tls;
}

absl::StatusOr<KeyPair> ServerTls::CurrentPair() {
  if (!options_.certificate_file.empty()) {
    KeyPair pair;
    OUTFEED_ASSIGN_OR_RETURN(pair.certificates, ReadCertificateFile(options_.certificate_file));
    OUTFEED_ASSIGN_OR_RETURN(pair.key, ReadText(options_.key_file, kMaxFileBytes));
    return pair;
  }
  if (const absl::Time now = clock_(); now >= renewal_time_) {
    OUTFEED_ASSIGN_OR_RETURN(
        issued_, IssueCertificate(options_.authority, WithMachineNames(options_.names), now));
    renewal_time_ = now + kRenewalInterval;
  }
  return issued_;
}

absl::Status ServerTls::Refresh() {
  auto fresh = std::make_shared<Material>();
  OUTFEED_ASSIGN_OR_RETURN(fresh->pair, CurrentPair());
  if (!options_.client_authority_file.empty()) {
    OUTFEED_ASSIGN_OR_RETURN(fresh->client_authorities,
                             ReadCertificateFile(options_.client_authority_file));
  }
  const std::shared_ptr<const Material> former = material();
  if (former != nullptr && *former == *fresh) return absl::OkStatus();

  OUTFEED_RETURN_IF_ERROR(About(absl::StrCat(options_.certificate_file, " and ", options_.key_file),
                                CheckKeyPair(fresh->pair)));
  OUTFEED_ASSIGN_OR_RETURN(const absl::Time expiry, ExpiryOf(fresh->pair.certificates));
  const std::string date = absl::FormatTime("%Y-%m-%d", expiry, absl::UTCTimeZone());
  if (expiry < clock_()) {
    LogWarning(absl::StrCat(options_.certificate_file, " expired on ", date,
                            ", so clients will refuse it"));
  } else if (former != nullptr) {
    LogInfo(absl::StrCat("reloaded the TLS certificates; the server's lasts until ", date));
  }
  metrics::Gauge("outfeed_tls_certificate_expiry_timestamp_seconds",
                 "When the server's certificate expires.")
      .Set(absl::ToUnixSeconds(expiry));
  absl::MutexLock lock(mutex_);
  material_ = std::move(fresh);
  return absl::OkStatus();
}

std::shared_ptr<const ServerTls::Material> ServerTls::material() const {
  absl::MutexLock lock(mutex_);
  return material_;
}

}  // namespace outfeed
