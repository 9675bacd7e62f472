#ifndef OUTFEED_SERVER_TRANSPORT_AUTH_TRANSPORT_PARTS_H_
#define OUTFEED_SERVER_TRANSPORT_AUTH_TRANSPORT_PARTS_H_

#include <functional>

#include "absl/status/status.h"
#include "server/services/method_table.h"
#include "server/transport/auth/authenticator.h"
#include "server/transport/auth/server_tls.h"

namespace outfeed {

// What the gRPC and HTTP servers both serve with. All that it refers to must outlive them.
struct TransportParts {
  const MethodTable& methods;
  Authenticator& authenticator;
  // Null for no TLS.
  const ServerTls* tls = nullptr;
  // Why the server should be sent no calls just now. Any thread may call it.
  std::function<absl::Status()> readiness;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_AUTH_TRANSPORT_PARTS_H_
