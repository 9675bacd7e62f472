#include "client/cpp/decoding/stream.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "client/cpp/decoding/requests.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kPieceBytes = 4 << 20;

}  // namespace

// One request is in flight at a time, and each has one reply.
class StreamingDecoder::Call {
 public:
  Call(Connection connection, absl::Duration timeout)
      : connection_(std::move(connection)), timeout_(timeout) {}

  absl::Status Open() {
    const absl::Time deadline = absl::Now() + timeout_;
    MessageStream::Listener listener{.on_message =
                                         [this](std::string_view message) {
                                           const absl::MutexLock lock(mutex_);
                                           reply_ = message;
                                         },
                                     .on_end =
                                         [this] {
                                           const absl::MutexLock lock(mutex_);
                                           ended_ = true;
                                         }};
    OUTFEED_ASSIGN_OR_RETURN(
        stream_, connection_.Open("/outfeed.v1.DecodeService/DecodeStream", std::move(listener),
                                  [&] { return absl::Now() >= deadline; }));
    return absl::OkStatus();
  }

  // With no request, closes this side and gets the final reply.
  absl::StatusOr<v1::DecodeStreamResponse> Exchange(const v1::DecodeStreamRequest* request) {
    if (stream_ == nullptr) {
      return absl::FailedPreconditionError("the stream has ended; start another with DecodeStream");
    }
    // Held here, so that every failure below ends the call.
    std::unique_ptr<MessageStream> stream = std::move(stream_);
    if (request == nullptr || !stream->Write(request->SerializeAsString())) {
      OUTFEED_RETURN_IF_ERROR(stream->Finish());
    }
    OUTFEED_ASSIGN_OR_RETURN(const std::optional<std::string> bytes, AwaitReply());
    if (!bytes) OUTFEED_RETURN_IF_ERROR(stream->Finish());
    v1::DecodeStreamResponse reply;
    if (!bytes || !reply.ParseFromString(*bytes)) {
      return absl::InternalError("the server's reply in the decoding stream is missing or damaged");
    }
    if (request != nullptr) stream_ = std::move(stream);
    return reply;
  }

 private:
  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return reply_.has_value() || ended_; }

  // Nothing if the server has ended the stream.
  absl::StatusOr<std::optional<std::string>> AwaitReply() {
    const absl::MutexLock lock(mutex_);
    if (!mutex_.AwaitWithTimeout(absl::Condition(this, &Call::HasNews), timeout_)) {
      return absl::DeadlineExceededError(
          absl::StrCat("the server at ", connection_.endpoint().server, " did not answer in time"));
    }
    return std::exchange(reply_, std::nullopt);
  }

  const Connection connection_;
  const absl::Duration timeout_;
  absl::Mutex mutex_;
  std::optional<std::string> reply_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  // Last, since its listener uses the others until it is destroyed.
  std::unique_ptr<MessageStream> stream_;
};

StreamingDecoder::StreamingDecoder(std::unique_ptr<Call> call) : call_(std::move(call)) {}
StreamingDecoder::StreamingDecoder(StreamingDecoder&&) noexcept = default;
StreamingDecoder& StreamingDecoder::operator=(StreamingDecoder&&) noexcept = default;
StreamingDecoder::~StreamingDecoder() = default;

absl::StatusOr<StreamingDecoder> StreamingDecoder::Start(Connection connection,
                                                         const v1::DecodeStreamRequest& settings,
                                                         absl::Duration timeout) {
  auto call = std::make_unique<Call>(std::move(connection), timeout);
  OUTFEED_RETURN_IF_ERROR(call->Open());
  // Waiting for this reply makes bad settings fail here, and not with the first frames.
  OUTFEED_RETURN_IF_ERROR(call->Exchange(&settings).status());
  return StreamingDecoder(std::move(call));
}

absl::StatusOr<v1::DecodeStreamResponse> StreamingDecoder::Feed(const TensorView& emissions) {
  if (emissions.shape().size() != 2) {
    return absl::InvalidArgumentError(absl::StrCat(
        "emissions have shape ", ShapeText(emissions.shape()), ", but must be [frames, classes]"));
  }
  const int64_t frames = emissions.shape()[0];
  const size_t size = emissions.bytes().size();
  const int64_t step =
      size <= kPieceBytes ? frames : std::max<size_t>(1, kPieceBytes / (size / frames));
  v1::DecodeStreamRequest request;
  for (int64_t begin = 0;; begin += step) {
    const int64_t end = std::min(begin + step, frames);
    ToProto(FramesOf(emissions, begin, end), *request.mutable_emissions());
    absl::StatusOr<v1::DecodeStreamResponse> partial = call_->Exchange(&request);
    if (!partial.ok() || end == frames) return partial;
  }
}

absl::StatusOr<std::vector<v1::Hypothesis>> StreamingDecoder::Finish() {
  OUTFEED_ASSIGN_OR_RETURN(v1::DecodeStreamResponse reply, call_->Exchange(nullptr));
  auto& hypotheses = *reply.mutable_hypotheses();
  return std::vector<v1::Hypothesis>(std::make_move_iterator(hypotheses.begin()),
                                     std::make_move_iterator(hypotheses.end()));
}

}  // namespace outfeed
