// The way from an admitted request to its handler, which the gRPC and HTTP servers share.

#ifndef OUTFEED_SERVER_TRANSPORT_AUTH_DISPATCH_H_
#define OUTFEED_SERVER_TRANSPORT_AUTH_DISPATCH_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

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

// Fails if a method's access names a field that its request lacks.
absl::Status CheckDeclarations(const MethodTable& table);

// Of one request. Queries get less than the methods that carry data, since what a request lists
// takes many times its size once it is parsed.
size_t MaxRequestBytes(const Method& method);

// Checks that `caller` covers the runs which the request names, and calls the handler. It blocks.
absl::Status Dispatch(const Authenticator& authenticator, const Caller& caller,
                      const Method& method, const Call& call, const Method::Message& request,
                      Method::Message& response);

// Counts and times one call, from its arrival.
class CallMeter {
 public:
  // `peer` is the caller's address.
  CallMeter(const Method& method, std::string peer) : method_(method), peer_(std::move(peer)) {}

  void Finish(const absl::Status& status) const;

 private:
  const Method& method_;
  const std::string peer_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// If `status` is the authenticator's refusal, counts it, and logs it unless one was logged just
// now.
void NoteIfRefused(std::string_view what, std::string_view peer, const absl::Status& status);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_AUTH_DISPATCH_H_
