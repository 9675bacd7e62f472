// The reactors through which every gRPC call goes. They carry bytes, so that messages are parsed on
// the server's own pools and never in a reaction.

#ifndef OUTFEED_SERVER_TRANSPORT_GRPC_REACTORS_H_
#define OUTFEED_SERVER_TRANSPORT_GRPC_REACTORS_H_

#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/services/method_table.h"
#include "server/transport/address.h"
#include "server/transport/auth/authenticator.h"

namespace outfeed {

// The reactor deletes itself when its call is done. A unary call is served as a stream of one
// message each way, which is the same on the wire, so that its request is not even read unless the
// authenticator admits the caller.
grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* ServeCall(
    const Method& method, Authenticator& authenticator, const Address& listening,
    grpc::CallbackServerContext& context);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_GRPC_REACTORS_H_
