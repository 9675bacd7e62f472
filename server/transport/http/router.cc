#include "server/transport/http/router.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "formats/text/quote.h"
#include "server/transport/address.h"
#include "server/transport/auth/dispatch.h"
#include "server/transport/http/bodies.pb.h"
#include "server/web/assets.h"

namespace outfeed {
namespace {

HttpReply ProbeReply(const absl::Status& status) {
  return {status.ok() ? 200 : 503, "text/plain",
          absl::StrCat(status.ok() ? "ok" : status.message(), "\n")};
}

HttpReply AssetReply(const WebAsset& asset, const HttpRequest& request) {
  HttpReply reply = {.content_type = std::string(asset.content_type),
                     .headers = {{"Cache-Control", "no-cache"},
                                 {"Content-Security-Policy", kContentSecurityPolicy},
                                 {"ETag", std::string(asset.etag)},
                                 {"Referrer-Policy", "no-referrer"},
                                 {"Vary", "Accept-Encoding"}}};
  if (absl::StrContains(request.Header("If-None-Match"), asset.etag)) {
    reply.status = 304;
  } else if (absl::StrContains(request.Header("Accept-Encoding"), "gzip")) {
    reply.headers.emplace_back("Content-Encoding", "gzip");
    reply.body = asset.gzipped_body;
  } else {
    reply.body = asset.body;
  }
  return reply;
}

HttpReply MetricsReply(const metrics::RunExposition& runs, const HttpRequest& request,
                       const Grant& grant) {
  const std::string project = request.Parameter("project");
  const absl::Status allowed =
      project.empty() ? grant.CheckCoversAll() : grant.CheckCovers(project);
  if (!allowed.ok()) {
    NoteIfRefused("/metrics", request.Peer(), allowed);
    return ErrorReply(absl::PermissionDeniedError(
        absl::StrCat(allowed.message(), "; /metrics?project=NAME has one project's runs")));
  }
  std::string text = runs == nullptr ? "" : runs(project);
  if (project.empty()) text += metrics::Exposition();
  return {200, "text/plain; version=0.0.4; charset=utf-8", std::move(text)};
}

}  // namespace

Router::Router(TransportParts parts, int grpc_port, metrics::RunExposition runs, bool loopback)
    : parts_(std::move(parts)), loopback_(loopback) {
  const Access any_token = {Access::Scope::kOwnProjects, Role::kRead};
  routes_ = {
      {"GET", "/healthz", std::nullopt, [](auto&, auto&) { return ProbeReply(absl::OkStatus()); }},
      {"GET", "/readyz", std::nullopt,
       [this](auto&, auto&) { return ProbeReply(parts_.readiness()); }},
      {"GET", "/metrics", any_token,
       [runs = std::move(runs)](const HttpRequest& request, const Caller& caller) {
         return MetricsReply(runs, request, *caller.grant);
       }},
      {"GET", "/api", any_token, [this](auto&, auto&) { return Index(); }},
  };
  for (const WebAsset& asset : WebAssets()) {
    routes_.push_back(
        {"GET", std::string(asset.path), std::nullopt,
         [&asset](const HttpRequest& request, auto&) { return AssetReply(asset, request); }});
  }
  AddSessionRoutes({parts_.authenticator, parts_.tls != nullptr, grpc_port}, routes_);
  AddMethodRoutes(parts_.methods, parts_.authenticator, routes_);
}

const Route* Router::Find(std::string_view method, std::string_view path) const {
  if (method == "HEAD") method = "GET";
  const auto found = std::ranges::find_if(
      routes_, [&](const Route& route) { return route.method == method && route.path == path; });
  return found == routes_.end() ? nullptr : &*found;
}

HttpReply Router::Serve(std::string_view method, std::string_view path,
                        const HttpRequest& request) const {
  if (const absl::Status site = CheckSite(request); !site.ok()) return ErrorReply(site);
  const Route* route = Find(method, path);
  if (route == nullptr) return NoSuchRoute(method, path);
  if (!route->access.has_value()) return route->handle(request, {});
  const absl::StatusOr<Caller> caller =
      parts_.authenticator.Admit(CredentialsOf(request), *route->access);
  if (caller.ok()) return route->handle(request, *caller);
  NoteIfRefused(route->path, request.Peer(), caller.status());
  return ErrorReply(caller.status());
}

// A web page that the operator has open must not be able to use this server: neither directly, nor
// by pointing a name of its own at the loopback address. Under such a name it would have no token.
absl::Status Router::CheckSite(const HttpRequest& request) const {
  const std::string host = request.Header("Host");
  if (loopback_ && !host.empty() && !parts_.authenticator.requires_tokens()) {
    std::optional<Address> named = Address::Parse(host);
    if (!named.has_value()) named = Address::Parse(host + ":80");
    if (!named.has_value() || !named->IsLoopback()) {
      return absl::PermissionDeniedError(
          "this server listens on loopback, and the Host header names another machine");
    }
  }
  const std::string origin = request.Header("Origin");
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host) {
    return absl::PermissionDeniedError("requests from pages of other sites are refused");
  }
  return absl::OkStatus();
}

HttpReply Router::NoSuchRoute(std::string_view method, std::string_view path) const {
  std::vector<std::string_view> allowed;
  for (const Route& route : routes_) {
    if (route.path == path) allowed.push_back(route.method);
  }
  if (allowed.empty()) {
    const bool names_method = absl::ConsumePrefix(&path, kMethodPathPrefix);
    return ErrorReply(absl::NotFoundError(
        absl::StrCat(names_method ? "there is no unary method " : "there is nothing at ",
                     Quoted(path), "; GET /api lists the routes")));
  }
  const std::string methods = absl::StrJoin(allowed, ", ");
  HttpReply reply = ErrorReply(absl::InvalidArgumentError(
      absl::StrCat(path, " takes ", methods, ", and not ", Quoted(method))));
  reply.status = 405;
  reply.headers.emplace_back("Allow", methods);
  return reply;
}

HttpReply Router::Index() const {
  http::Index index;
  for (const Route& route : routes_) {
    http::Index::Route& listed = *index.add_routes();
    listed.set_method(route.method);
    listed.set_path(route.path);
  }
  return JsonReply(index);
}

}  // namespace outfeed
