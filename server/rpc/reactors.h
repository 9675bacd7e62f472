// The two reactors through which every gRPC call goes. They carry bytes, so that messages are
// parsed on the server's own pools and never in a reaction.

#ifndef OUTFEED_SERVER_RPC_REACTORS_H_
#define OUTFEED_SERVER_RPC_REACTORS_H_

#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/api/method_table.h"

namespace outfeed {

// Each deletes itself when its call is done.
grpc::ServerUnaryReactor* ServeUnary(const Method& method, const grpc::ByteBuffer& request,
                                     grpc::ByteBuffer& response);
grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* ServeStream(const Method& method);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RPC_REACTORS_H_
