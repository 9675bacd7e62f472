#ifndef OUTFEED_SERVER_TRANSPORT_HTTP_HTTP_SERVER_H_
#define OUTFEED_SERVER_TRANSPORT_HTTP_HTTP_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/base/exposition.h"
#include "server/transport/address.h"
#include "server/transport/auth/dispatch.h"

namespace outfeed {

// Serves the dashboard, the probes, /metrics, and every unary method as JSON at
// POST /api/v1/<Method>.
class HttpServer {
 public:
  // The dashboard shows `grpc_port` in its example of a job. `runs` may be null.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Address& address,
                                                           const TransportParts& parts,
                                                           int grpc_port,
                                                           metrics::RunExposition runs);

  // Takes no more requests, and cancels those under way.
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_HTTP_HTTP_SERVER_H_
