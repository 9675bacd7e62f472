#ifndef OUTFEED_SERVER_TRANSPORT_GRPC_GRPC_SERVER_H_
#define OUTFEED_SERVER_TRANSPORT_GRPC_GRPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/transport/address.h"
#include "server/transport/auth/dispatch.h"

namespace outfeed {

// Serves a table of methods over gRPC, with health checking and reflection.
class GrpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Address& address,
                                                           const TransportParts& parts);

  // Takes no more calls, gives those under way a few seconds, and cancels the rest.
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_GRPC_GRPC_SERVER_H_
