// For this folder alone, since it includes gRPC's headers.

#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_DIALER_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_DIALER_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/transport/endpoint.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/byte_buffer.h"

namespace outfeed {

// Keeps a gRPC channel to one of an endpoint's servers. It begins at a random one, which spreads a
// job's ranks, and stays there until that fails. Any thread may call it.
class Dialer {
 public:
  struct Link {
    std::shared_ptr<grpc::Channel> channel;
    std::string address;
    bool uses_tls = false;
  };
  using GiveUp = absl::FunctionRef<bool()>;

  // `connect_timeout` is for each address.
  Dialer(Endpoint endpoint, absl::Duration connect_timeout);
  ~Dialer();

  const Endpoint& endpoint() const { return endpoint_; }
  // Whether there may be more than one server.
  bool has_choice() const { return has_choice_; }

  // The present link if it is up, and otherwise as Search.
  absl::StatusOr<Link> Connect(GiveUp give_up);

  // Tries each address in turn, for a server that says it is ready or else any that answers. A DNS
  // name leads to one of its servers by chance, so it is dialled up to `draws` times.
  absl::StatusOr<Link> Search(int draws, GiveUp give_up);

  // Moves on to the next address, unless that has been done since `link` was given out.
  void Abandon(const Link& link);

  // Enough to miss a ready server behind a name very seldom.
  static constexpr int kThoroughDraws = 16;

 private:
  absl::StatusOr<Link> Current();
  // Says whether the link may be used now, and abandons it if not.
  absl::Status Check(const Link& link);
  absl::Status AwaitConnection(const Link& link, GiveUp give_up) const;

  const Endpoint endpoint_;
  const std::vector<std::string> addresses_;
  const bool has_choice_;
  const absl::Duration connect_timeout_;
  absl::Mutex mutex_;
  size_t index_ ABSL_GUARDED_BY(mutex_);
  // With no channel until one is needed.
  Link link_ ABSL_GUARDED_BY(mutex_);
};

// Copies the message only if it is in several pieces.
grpc::Slice Flatten(const grpc::ByteBuffer& message);

struct UnaryReply {
  grpc::Status status;
  grpc::Slice message;
};

// Waits for the reply, and cancels the call once `give_up` says so.
UnaryReply CallUnary(const Dialer::Link& link, grpc::ClientContext& context,
                     const std::string& method, const grpc::Slice& request, Dialer::GiveUp give_up);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_DIALER_H_
