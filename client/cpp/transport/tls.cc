#include "client/cpp/transport/tls.h"

#include <cstdint>
#include <fstream>
#include <sstream>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/base/environment.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Every certificate that a store's own authority signs has this name, and it signs only for the
// servers of that store. So any address that reaches one will do.
constexpr char kOwnServerName[] = "outfeed.internal";

// Empty if the variable is not set. Its errors are of the kind that a job tries again after, since
// a file may yet be mounted or replaced.
absl::StatusOr<std::string> ReadPem(const char* variable, std::string_view label) {
  const std::string path(EnvironmentVariable(variable));
  if (path.empty()) return "";
  std::ifstream file(path, std::ios::binary);
  std::ostringstream text;
  text << file.rdbuf();
  if (absl::StrContains(text.view(), absl::StrCat(label, "-----"))) return text.str();
  return absl::UnavailableError(absl::StrCat(
      variable, " is ", Quoted(path), ", which ",
      file.is_open() ? absl::StrCat("holds no ", label, " in PEM form") : "cannot be read"));
}

// Empty if the token carries none.
absl::StatusOr<std::string> AuthorityIn(std::string_view token) {
  const size_t dot = token.find('.');
  if (!token.starts_with("outfeed_") || dot == std::string_view::npos) return "";
  // A certificate's third and fourth bytes give the length of the rest.
  std::string der;
  if (!absl::WebSafeBase64Unescape(token.substr(dot + 1), &der) || der.size() < 4 ||
      der.size() != 4 + 256U * static_cast<uint8_t>(der[2]) + static_cast<uint8_t>(der[3])) {
    return absl::UnauthenticatedError("the token is cut short or damaged; copy it again");
  }
  const std::string text = absl::Base64Escape(der);
  std::string pem = "-----BEGIN CERTIFICATE-----\n";
  for (size_t i = 0; i < text.size(); i += 64) absl::StrAppend(&pem, text.substr(i, 64), "\n");
  return pem + "-----END CERTIFICATE-----\n";
}

}  // namespace

absl::StatusOr<std::optional<ClientTls>> ReadClientTls(std::string_view token) {
  ClientTls tls;
  OUTFEED_ASSIGN_OR_RETURN(tls.certificate, ReadPem("OUTFEED_TLS_CERT", "CERTIFICATE"));
  OUTFEED_ASSIGN_OR_RETURN(tls.key, ReadPem("OUTFEED_TLS_KEY", "PRIVATE KEY"));
  if (tls.certificate.empty() != tls.key.empty()) {
    return absl::UnavailableError("set both OUTFEED_TLS_CERT and OUTFEED_TLS_KEY, or neither");
  }
  if (EnvironmentVariable("OUTFEED_TLS_CA") == "system") return tls;
  OUTFEED_ASSIGN_OR_RETURN(tls.authorities, ReadPem("OUTFEED_TLS_CA", "CERTIFICATE"));
  if (!tls.authorities.empty()) return tls;
  OUTFEED_ASSIGN_OR_RETURN(tls.authorities, AuthorityIn(token));
  if (!tls.authorities.empty()) tls.server_name = kOwnServerName;
  if (tls.authorities.empty() && tls.certificate.empty()) return std::nullopt;
  return tls;
}

}  // namespace outfeed
