// Signing in from a browser. The session is the token itself, in a cookie that scripts cannot read.
// So every server of the store honours it, and revoking the token ends it.

#include <string_view>

#include "absl/strings/ascii.h"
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
constexpr size_t kMaxSignInBytes = 16 << 10;
constexpr int kCookieSeconds = 30 * 24 * 3600;

// Browsers do not tell ports apart, and tunnels put many servers on the ports of one host.
std::string CookiePrefix(const HttpRequest& request) {
  const std::optional<Address> host = Address::Parse(request.Header("Host"));
  return host.has_value() ? absl::StrCat("outfeed_token_", host->port, "=") : "outfeed_token=";
}

// With no Path, it is sent only to /api, under whatever prefix a proxy has put before that.
void SetCookie(const HttpRequest& request, bool tls, std::string_view secret, HttpReply& reply) {
  const bool secure = tls || request.Header("Origin").starts_with("https:");
  reply.headers.emplace_back(
      "Set-Cookie",
      absl::StrCat(CookiePrefix(request), secret, "; Max-Age=", secret.empty() ? 0 : kCookieSeconds,
                   "; HttpOnly; SameSite=Strict", secure ? "; Secure" : ""));
}

absl::StatusOr<Caller> Admit(const Authenticator& authenticator, std::string_view token) {
  return authenticator.Admit(token, {Access::Scope::kOwnProjects, Role::kRead});
}

HttpReply Describe(const SessionParts& parts, const absl::StatusOr<Caller>& caller) {
  if (!caller.ok() && !absl::IsUnauthenticated(caller.status())) return ErrorReply(caller.status());
  http::Session session;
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
  const std::string_view token = absl::StripAsciiWhitespace(sign_in.token());
  OUTFEED_ASSIGN_OR_RETURN(const Caller caller, Admit(parts.authenticator, token));
  HttpReply reply = Describe(parts, caller);
  if (!caller.digest.empty()) SetCookie(request, parts.tls, SecretOf(token), reply);
  return reply;
}

}  // namespace

std::string TokenOf(const HttpRequest& request) {
  const std::string authorization = request.Header("Authorization");
  if (const auto token = BearerToken(authorization); !token.empty()) return std::string(token);
  const std::string cookies = request.Header("Cookie");
  const std::string prefix = CookiePrefix(request);
  for (std::string_view cookie : absl::StrSplit(cookies, ';')) {
    cookie = absl::StripAsciiWhitespace(cookie);
    if (absl::ConsumePrefix(&cookie, prefix)) return std::string(cookie);
  }
  return "";
}

void AddSessionRoutes(const SessionParts& parts, std::vector<Route>& routes) {
  const auto show = [parts](const HttpRequest& request, const Caller&) {
    return Describe(parts, Admit(parts.authenticator, TokenOf(request)));
  };
  const auto sign_in = [parts](const HttpRequest& request, const Caller&) {
    absl::StatusOr<HttpReply> reply = SignIn(parts, request);
    NoteIfRefused("a sign-in", request.Peer(), reply.status());
    return reply.ok() ? *std::move(reply) : ErrorReply(reply.status());
  };
  const auto sign_out = [parts](const HttpRequest& request, const Caller&) {
    HttpReply reply = Describe(parts, Admit(parts.authenticator, ""));
    SetCookie(request, parts.tls, "", reply);
    return reply;
  };
  routes.push_back({"GET", kPath, std::nullopt, show});
  routes.push_back({"POST", kPath, std::nullopt, sign_in});
  routes.push_back({"DELETE", kPath, std::nullopt, sign_out});
}

}  // namespace outfeed
