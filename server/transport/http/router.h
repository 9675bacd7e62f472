#ifndef OUTFEED_SERVER_TRANSPORT_HTTP_ROUTER_H_
#define OUTFEED_SERVER_TRANSPORT_HTTP_ROUTER_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/base/exposition.h"
#include "server/services/method_table.h"
#include "server/transport/auth/authenticator.h"
#include "server/transport/auth/dispatch.h"
#include "server/transport/http/route.h"

namespace outfeed {

inline constexpr std::string_view kMethodPathPrefix = "/api/v1/";

// Adds POST /api/v1/METHOD for each unary method. The first two arguments must outlive the routes.
void AddMethodRoutes(const MethodTable& methods, const Authenticator& authenticator,
                     std::vector<Route>& routes);

// The token is that of the Authorization header, or else of the dashboard's session.
Credentials CredentialsOf(const HttpRequest& request);

struct SessionParts {
  // It must outlive the routes.
  const Authenticator& authenticator;
  bool tls = false;
  int grpc_port = 0;
};

// Adds GET, POST and DELETE /api/session.
void AddSessionRoutes(const SessionParts& parts, std::vector<Route>& routes);

// Every route of the server, and the only way to any of them. Any thread may call it.
class Router {
 public:
  // `loopback` is whether the server listens there alone.
  Router(TransportParts parts, int grpc_port, metrics::RunExposition runs, bool loopback);
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;

  const std::vector<Route>& routes() const { return routes_; }

  // Null if there is none.
  const Route* Find(std::string_view method, std::string_view path) const;

  // It blocks.
  HttpReply Serve(std::string_view method, std::string_view path, const HttpRequest& request) const;

 private:
  absl::Status CheckSite(const HttpRequest& request) const;
  HttpReply NoSuchRoute(std::string_view method, std::string_view path) const;
  HttpReply Index() const;

  const TransportParts parts_;
  const bool loopback_;
  std::vector<Route> routes_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_HTTP_ROUTER_H_
