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

namespace grpc {
class Channel;
}  // namespace grpc

namespace outfeed {

// Keeps a gRPC channel to one of an endpoint's servers. It begins at a random one, which spreads a
// job's ranks, and stays there until that fails. Any thread may call it.
class Dialer {
 public:
  struct Line {
    std::shared_ptr<grpc::Channel> channel;
    std::string address;
    bool uses_tls = false;
  };
  using GiveUp = absl::FunctionRef<bool()>;

  // `connect_timeout` is for each address.
  Dialer(Endpoint endpoint, absl::Duration connect_timeout);
  ~Dialer();

  // False in a process forked from one that had used gRPC, where gRPC would hang.
  static bool IsPossible();

  const Endpoint& endpoint() const { return endpoint_; }
  // Whether there may be more than one server.
  bool has_choice() const { return has_choice_; }

  // The present line if it is up, and otherwise as Search.
  absl::StatusOr<Line> Connect(GiveUp give_up);

  // Tries each address in turn, for a server that says it is ready or else any that answers. A DNS
  // name leads to one of its servers by chance, so it is dialled up to `draws` times.
  absl::StatusOr<Line> Search(int draws, GiveUp give_up);

  // Moves on to the next address, unless that has been done since `line` was given out.
  void Abandon(const Line& line);

  // Enough to miss a ready server behind a name very seldom.
  static constexpr int kThoroughDraws = 16;

 private:
  absl::StatusOr<Line> Current();
  absl::Status AwaitConnection(const Line& line, GiveUp give_up) const;

  const Endpoint endpoint_;
  const std::vector<std::string> addresses_;
  const bool has_choice_;
  const absl::Duration connect_timeout_;
  absl::Mutex mutex_;
  size_t index_ ABSL_GUARDED_BY(mutex_);
  // With no channel until one is needed.
  Line line_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_DIALER_H_
