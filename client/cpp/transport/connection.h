// The client's only contact with gRPC. Methods are called by name, such as
// "/outfeed.v1.QueryService/GetHistory".

#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_CONNECTION_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_CONNECTION_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/transport/endpoint.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace outfeed {

class Dialer;

// The trailer in which a server names the error that ended a stream.
inline constexpr char kErrorTrailer[] = "outfeed-error";

// A bidirectional call. Any thread may cancel it; the other methods belong to one thread.
// Destroying it cancels it, and waits until its listener is no longer called.
class MessageStream {
 public:
  // Called on gRPC's threads, one call at a time. Neither may block.
  struct Listener {
    std::function<void(std::string_view message)> on_message;
    // No more messages will come; Finish says why.
    std::function<void()> on_end;
  };

  virtual ~MessageStream() = default;

  // Sends `head` and `body` as one message, without copying `body`, which `owner` keeps alive.
  // Waits for flow control. Returns false once the stream is broken.
  virtual bool Write(std::string_view head, std::string_view body = {},
                     std::shared_ptr<const void> owner = nullptr) = 0;

  virtual void Cancel() = 0;

  // Closes this side, and waits for the server's status. Its payload has any kErrorTrailer.
  virtual absl::Status Finish() = 0;
};

// A way to one server, which connects when first needed and again after a failure. Any thread may
// call it, and copies share their channel.
class Connection {
 public:
  // `connect_timeout` is for each address.
  Connection(Endpoint endpoint, absl::Duration connect_timeout);

  // False in a process forked from one that had used gRPC, where gRPC would hang.
  static bool IsPossible();

  const Endpoint& endpoint() const;

  absl::Status Call(std::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response, absl::Duration timeout) const;

  // Returns once the connection is up, so that the first message leaves at once. While it waits, it
  // asks `give_up` every few milliseconds.
  absl::StatusOr<std::unique_ptr<MessageStream>> Open(std::string_view method,
                                                      MessageStream::Listener listener,
                                                      absl::FunctionRef<bool()> give_up) const;

 private:
  // Streams share it too, since they may outlive the connection.
  std::shared_ptr<Dialer> dialer_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_CONNECTION_H_
