#ifndef OUTFEED_SERVER_RPC_GRPC_FACE_H_
#define OUTFEED_SERVER_RPC_GRPC_FACE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/api/address.h"
#include "server/api/method_table.h"

namespace outfeed {

// Serves a table of methods over gRPC, with health checking and reflection.
class GrpcFace {
 public:
  // `methods` must outlive it.
  static absl::StatusOr<std::unique_ptr<GrpcFace>> Start(const Address& address,
                                                         const MethodTable& methods);

  // Takes no more calls, gives those under way a few seconds, and cancels the rest.
  virtual ~GrpcFace() = default;

  virtual int port() const = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RPC_GRPC_FACE_H_
