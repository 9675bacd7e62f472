#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_SENDER_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_SENDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/spool/outgoing.h"
#include "client/cpp/transport/connection.h"
#include "outfeed/v1/ingest.pb.h"

namespace outfeed {

// One writer's batches, and the keeper of what the server has said of them.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // The writer, and its run's id if that is known.
  virtual v1::Hello MakeHello() = 0;
  virtual absl::StatusOr<Outgoing> Next(uint64_t number) = 0;
  // Called on gRPC's threads, so it must not block.
  virtual void OnResponse(const v1::IngestResponse& response) = 0;
};

// Speaks the Ingest protocol. One thread delivers and pauses; any may wake or cancel it.
class Sender {
 public:
  enum class WhenIdle { kWait, kHangUp };

  explicit Sender(Connection connection) : connection_(std::move(connection)) {}

  // Sends, on one stream, what the server lacks of `source`. Returns OK once the server has
  // acknowledged the source's End or, under kHangUp, all that it has for now.
  absl::Status Deliver(BatchSource& source, WhenIdle when_idle);

  // Waits before another try, longer each time until the server acknowledges something. Returns
  // false if cancelled.
  bool BackOff();

  // Cuts short the next or the present wait, since someone is now waiting for the delivery.
  void Hurry();

  // Says that the source may have more.
  void Wake();

  // Ends the delivery under way, and all later ones, with CANCELLED.
  void Cancel();

 private:
  absl::Status SendAll(BatchSource& source, WhenIdle when_idle, MessageStream& stream);
  void Receive(std::string_view message, BatchSource& source);
  // Returns false if the stream is over. If `woken` stays false, the time ran out.
  bool WaitForMore(absl::Duration limit, bool& woken);

  const Connection connection_;
  absl::Mutex mutex_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  bool hurried_ ABSL_GUARDED_BY(mutex_) = false;
  int failures_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the delivery under way.
  std::shared_ptr<MessageStream> stream_ ABSL_GUARDED_BY(mutex_);
  bool stream_over_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<uint64_t> durable_number_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

// Whether a delivery that failed so is not worth another try.
bool IsRefusal(const absl::Status& status);
bool MeansRunDeleted(const absl::Status& status);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_SENDER_H_
