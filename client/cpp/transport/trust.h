// What may go over a connection without TLS, on which nothing proves who the server is or hides a
// token.

#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_TRUST_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_TRUST_H_

#include "absl/status/status.h"
#include "client/cpp/transport/endpoint.h"

namespace outfeed {

// UNAUTHENTICATED if the token would leave this machine. UNAVAILABLE if no server was named, and
// neither this user nor root is listening at the default address; that port can still change hands.
absl::Status CheckUsableWithoutTls(const Endpoint& endpoint);

// Whether the status says that what holds the default port may be another user's.
bool MeansUntrustedServer(const absl::Status& status);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_TRUST_H_
