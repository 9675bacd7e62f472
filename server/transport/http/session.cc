// Signing in from a browser. The session is the token in two halves, each of which is noise alone.
// One is a cookie, which scripts cannot read but which goes to every port of the host. The other is
// a key, which only this origin's page has. So the server keeps nothing, every server of the store
// honours the session, and revoking the token ends it.

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/admin/tokens/secret.h"
#include "server/transport/address.h"
#include "server/transport/auth/dispatch.h"
#include "server/transport/http/bodies.pb.h"
#include "server/transport/http/router.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr char kPath[] = "/api/session";
constexpr char kKeyHeader[] = "Outfeed-Session-Key";
constexpr size_t kMaxSignInBytes = 16 << 10;
constexpr int kCookieSeconds = 30 * 24 * 3600;

// Browsers do not tell ports apart, and tunnels put many servers on the ports of one host.
std::string CookiePrefix(const HttpRequest& request) {
  const std::optional<Address> host = Address::Parse(request.Header("Host"));
  return host.has_value() ? absl::StrCat("outfeed_token_", host->port, "=") : "outfeed_token=";
}

// With no Path, it is sent only to /api, under whatever prefix a proxy has put before that.
void SetCookie(const HttpRequest& request, bool tls, std::string_view half, HttpReply& reply) {
  const bool secure = tls || request.Header("Origin").starts_with("https:");
  reply.headers.emplace_back(
      "Set-Cookie",
      absl::StrCat(CookiePrefix(request), half, "; Max-Age=", half.empty() ? 0 : kCookieSeconds,
                   "; HttpOnly; SameSite=Strict", secure ? "; Secure" : ""));
}

// Gives either half from the secret and the other, and the secret from both. Empty if their sizes
// differ.
std::string Xor(std::string bytes, std::string_view others) {
  if (bytes.size() != others.size()) return "";
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(bytes[i] ^ others[i]);
  return bytes;
}

std::string SecretOfSession(const HttpRequest& request) {
  const std::string cookies = request.Header("Cookie");
  const std::string prefix = CookiePrefix(request);
  for (std::string_view cookie : absl::StrSplit(cookies, ';')) {
    cookie = absl::StripAsciiWhitespace(cookie);
    if (std::string half, key; absl::ConsumePrefix(&cookie, prefix) &&
                               absl::HexStringToBytes(cookie, &half) &&
                               absl::HexStringToBytes(request.Header(kKeyHeader), &key)) {
      return Xor(std::move(half), key);
    }
  }
  return "";
}

absl::StatusOr<Caller> Admit(const SessionParts& parts, const HttpRequest& request,
                             std::string token) {
  Credentials credentials = request.Connection();
  credentials.token = std::move(token);
  return parts.authenticator.Admit(credentials, {Access::Scope::kOwnProjects, Role::kRead});
}

HttpReply Describe(const SessionParts& parts, const absl::StatusOr<Caller>& caller,
                   std::string_view key = "") {
  if (!caller.ok() && !absl::IsUnauthenticated(caller.status())) return ErrorReply(caller.status());
  http::Session session;
  session.set_key(absl::BytesToHexString(key));
  session.set_required(!caller.ok() || !caller->digest.empty());
  if (caller.ok()) {
    const Grant& grant = *caller->grant;
    session.set_signed_in(session.required());
    session.set_name(grant.token_name);
    session.set_grpc_port(parts.grpc_port);
    session.set_role(RoleName(grant.role));
    session.mutable_projects()->Assign(grant.projects.begin(), grant.projects.end());
    session.set_can_write(grant.role >= Role::kWrite);
  }
  return JsonReply(session);
}

absl::StatusOr<HttpReply> SignIn(const SessionParts& parts, const HttpRequest& request) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string body, request.ReadBody(kMaxSignInBytes));
  http::SignIn sign_in;
  OUTFEED_RETURN_IF_ERROR(ParseJson(body, sign_in));
  const std::string secret(SecretOf(absl::StripAsciiWhitespace(sign_in.token())));
  OUTFEED_ASSIGN_OR_RETURN(const Caller caller, Admit(parts, request, secret));
  if (caller.digest.empty()) return Describe(parts, caller);
  OUTFEED_ASSIGN_OR_RETURN(const std::string key, RandomBytes(secret.size()));
  HttpReply reply = Describe(parts, caller, key);
  SetCookie(request, parts.tls, absl::BytesToHexString(Xor(secret, key)), reply);
  return reply;
}

}  // namespace

Credentials CredentialsOf(const HttpRequest& request) {
  Credentials credentials = request.Connection();
  credentials.token = BearerToken(request.Header("Authorization"));
  if (credentials.token.empty()) credentials.token = SecretOfSession(request);
  return credentials;
}

void AddSessionRoutes(const SessionParts& parts, std::vector<Route>& routes) {
  const auto show = [parts](const HttpRequest& request, const Caller&) {
    return Describe(parts, Admit(parts, request, CredentialsOf(request).token));
  };
  const auto sign_in = [parts](const HttpRequest& request, const Caller&) {
    absl::StatusOr<HttpReply> reply = SignIn(parts, request);
    NoteIfRefused("a sign-in", request.Peer(), reply.status());
    return reply.ok() ? *std::move(reply) : ErrorReply(reply.status());
  };
  const auto sign_out = [parts](const HttpRequest& request, const Caller&) {
    HttpReply reply = Describe(parts, Admit(parts, request, ""));
    SetCookie(request, parts.tls, "", reply);
    return reply;
  };
  routes.push_back({"GET", kPath, std::nullopt, show});
  routes.push_back({"POST", kPath, std::nullopt, sign_in});
  routes.push_back({"DELETE", kPath, std::nullopt, sign_out});
}

}  // namespace outfeed
