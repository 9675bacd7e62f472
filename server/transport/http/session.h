// Signing in from a browser. The session is the token itself, in a cookie that scripts cannot read.
// So every server of the store honours it, and revoking the token ends it.

#ifndef OUTFEED_SERVER_TRANSPORT_HTTP_SESSION_H_
#define OUTFEED_SERVER_TRANSPORT_HTTP_SESSION_H_

#include <string>
#include <vector>

#include "server/transport/auth/authenticator.h"
#include "server/transport/http/route.h"

namespace outfeed {

// From the Authorization header, or else from the cookie. Empty if there is none.
std::string TokenOf(const HttpRequest& request);

struct SessionParts {
  // It must outlive the routes.
  const Authenticator& authenticator;
  bool tls = false;
  int grpc_port = 0;
};

// Adds GET, POST and DELETE /api/session.
void AddSessionRoutes(const SessionParts& parts, std::vector<Route>& routes);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_HTTP_SESSION_H_
