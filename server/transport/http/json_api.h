#ifndef OUTFEED_SERVER_TRANSPORT_HTTP_JSON_API_H_
#define OUTFEED_SERVER_TRANSPORT_HTTP_JSON_API_H_

#include <string_view>
#include <vector>

#include "server/services/method_table.h"
#include "server/transport/auth/authenticator.h"
#include "server/transport/http/route.h"

namespace outfeed {

inline constexpr std::string_view kMethodPathPrefix = "/api/v1/";

// Adds POST /api/v1/METHOD for each unary method. The first two arguments must outlive the routes.
void AddMethodRoutes(const MethodTable& methods, const Authenticator& authenticator,
                     std::vector<Route>& routes);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_HTTP_JSON_API_H_
