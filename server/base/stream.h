// A bidirectional stream, without gRPC's rules on what may be in flight and when.

#ifndef OUTFEED_SERVER_BASE_STREAM_H_
#define OUTFEED_SERVER_BASE_STREAM_H_

#include <string>

#include "absl/status/status.h"
#include "google/protobuf/message_lite.h"
#include "server/base/call.h"

namespace outfeed {

// A payload of this name, on the status that ends a stream, is sent as the trailer of this name.
inline constexpr char kErrorTrailer[] = "outfeed-error";

// The server's end of a stream. Any thread may call it at any time; no method blocks or calls the
// handler back, and after Finish or the end of the call they all do nothing.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual const Call& call() const = 0;

  // Asks for one more message. Not asking is how a handler holds a fast sender back. The read
  // also waits while the peer leaves many responses untaken, so those cannot pile up.
  virtual void Read() = 0;

  virtual void Write(const google::protobuf::MessageLite& response) = 0;

  // Ends the call with `status` once the responses written so far have been sent.
  virtual void Finish(absl::Status status) = 0;
};

// Serves one stream. Its methods run on gRPC's threads and must not block. The first message is
// read without being asked for. The call keeps the handler alive until after OnClosed.
class StreamHandler {
 public:
  virtual ~StreamHandler() = default;

  // One serialised request.
  virtual void OnMessage(std::string bytes) = 0;

  // The answer to a Read when the peer will send no more.
  virtual void OnEndOfMessages() = 0;

  // The call is over, finished or cancelled. Nothing is called after this.
  virtual void OnClosed() = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_STREAM_H_
