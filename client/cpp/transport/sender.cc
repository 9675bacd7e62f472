#include "client/cpp/transport/sender.h"

#include <algorithm>
#include <random>
#include <string>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/base/process.h"
#include "google/protobuf/io/coded_stream.h"

namespace outfeed {
namespace {

// A batch of the usual size goes whole, which spares the server joining its parts.
constexpr size_t kPartBytes = 4 << 20;
constexpr absl::Duration kHeartbeatInterval = absl::Seconds(10);
constexpr absl::Duration kHelloTimeout = absl::Seconds(30);
constexpr absl::Duration kFirstBackoff = absl::Milliseconds(100);
constexpr absl::Duration kLongestBackoff = absl::Seconds(5);

// The tag and the length that precede a field of bytes or a nested message.
std::string FieldPrefix(int field_number, size_t length) {
  using google::protobuf::io::CodedOutputStream;
  constexpr int kLengthDelimited = 2;
  uint8_t bytes[16];
  uint8_t* end = CodedOutputStream::WriteTagToArray((field_number << 3) | kLengthDelimited, bytes);
  return {bytes, CodedOutputStream::WriteVarint64ToArray(length, end)};
}

// Frames each IngestRequest by hand, so that the batch is not copied into it.
bool WriteBatch(uint64_t number, const BatchBytes& bytes, MessageStream& stream) {
  v1::BatchPart part;
  part.set_number(number);
  part.set_total_bytes(bytes->size());
  std::string_view rest = *bytes;
  do {
    const std::string_view data = rest.substr(0, kPartBytes);
    rest.remove_prefix(data.size());
    const std::string fields =
        part.SerializeAsString() + FieldPrefix(v1::BatchPart::kDataFieldNumber, data.size());
    const std::string head =
        FieldPrefix(v1::IngestRequest::kPartFieldNumber, fields.size() + data.size()) + fields;
    if (!stream.Write(head, data, bytes)) return false;
  } while (!rest.empty());
  return true;
}

bool WriteHello(v1::Hello hello, MessageStream& stream) {
  if (hello.writer().host() == HostName()) hello.set_sent_time_us(absl::ToUnixMicros(absl::Now()));
  v1::IngestRequest request;
  *request.mutable_hello() = std::move(hello);
  return stream.Write(request.SerializeAsString());
}

}  // namespace

absl::Status Sender::Deliver(BatchSource& source, WhenIdle when_idle) {
  {
    const absl::MutexLock lock(mutex_);
    stream_over_ = ended_ = false;
    durable_number_.reset();
  }
  MessageStream::Listener listener = {
      .on_message = [this, &source](std::string_view message) { Receive(message, source); },
      .on_end =
          [this] {
            const absl::MutexLock lock(mutex_);
            stream_over_ = true;
          },
  };
  const auto is_cancelled = [this] {
    const absl::MutexLock lock(mutex_);
    return cancelled_;
  };
  auto opened =
      connection_.Open("/outfeed.v1.IngestService/Ingest", std::move(listener), is_cancelled);
  // A token that is damaged or may not be sent is the only fault on this side that lasts.
  absl::Status status =
      absl::IsUnauthenticated(opened.status()) || absl::IsUnavailable(opened.status())
          ? opened.status()
          : absl::UnavailableError(opened.status().message());
  if (opened.ok()) {
    const std::shared_ptr<MessageStream> stream = *std::move(opened);
    {
      const absl::MutexLock lock(mutex_);
      stream_ = stream;
    }
    if (is_cancelled()) stream->Cancel();
    status = SendAll(source, when_idle, *stream);
    if (!status.ok()) stream->Cancel();
    status.Update(stream->Finish());
    const absl::MutexLock lock(mutex_);
    stream_.reset();
    if (ended_) return absl::OkStatus();
    if (status.ok() && when_idle == WhenIdle::kWait) {
      status = absl::UnavailableError("the server closed the stream");
    }
  }
  // From an address that has answered before, it is a proxy's 404 while its routes are changing.
  if (absl::IsUnimplemented(status) && !source.MakeHello().run_id().empty()) {
    status = absl::UnavailableError(status.message());
  }
  return is_cancelled() ? absl::CancelledError("the delivery was cancelled") : status;
}

// Returns OK also when the stream breaks, since finishing it then tells why.
absl::Status Sender::SendAll(BatchSource& source, WhenIdle when_idle, MessageStream& stream) {
  if (!WriteHello(source.MakeHello(), stream)) return absl::OkStatus();
  uint64_t number = 0;
  {
    const absl::MutexLock lock(mutex_);
    const auto answered = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
      return durable_number_ || stream_over_;
    };
    if (!mutex_.AwaitWithTimeout(absl::Condition(&answered), kHelloTimeout)) {
      return absl::UnavailableError(
          absl::StrCat("the server at ", connection_.endpoint().server, " does not answer"));
    }
    if (!durable_number_) return absl::OkStatus();
    number = *durable_number_ + 1;
  }
  while (true) {
    const absl::StatusOr<Outgoing> next = source.Next(number);
    // The code of a fault on this side must not pass for the server's verdict.
    if (!next.ok()) return absl::UnavailableError(next.status().message());
    if (const auto* bytes = std::get_if<BatchBytes>(&*next)) {
      if (!WriteBatch(number++, *bytes, stream)) return absl::OkStatus();
      continue;
    }
    v1::IngestRequest request;
    if (const auto* skip = std::get_if<v1::Skip>(&*next)) {
      *request.mutable_skip() = *skip;
      number = skip->last_number() + 1;
    } else if (const auto* end = std::get_if<v1::End>(&*next)) {
      *request.mutable_end() = *end;
    } else {
      bool woken = false;
      if (when_idle == WhenIdle::kHangUp || !WaitForMore(kHeartbeatInterval, woken)) break;
      if (woken) continue;
      request.mutable_heartbeat();
    }
    if (!stream.Write(request.SerializeAsString()) || request.has_end()) break;
  }
  return absl::OkStatus();
}

void Sender::Receive(std::string_view message, BatchSource& source) {
  v1::IngestResponse response;
  if (!response.ParseFromString(message)) return;
  source.OnResponse(response);
  const absl::MutexLock lock(mutex_);
  if (durable_number_ && response.durable_number() > *durable_number_) failures_ = 0;
  durable_number_ = response.durable_number();
  ended_ |= response.ended();
}

bool Sender::WaitForMore(absl::Duration limit, bool& woken) {
  const absl::MutexLock lock(mutex_);
  const auto stirred = [this]()
                           ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return woken_ || stream_over_; };
  // A stream that has stayed up this long counts as a success too.
  if (!mutex_.AwaitWithTimeout(absl::Condition(&stirred), limit)) failures_ = 0;
  woken = std::exchange(woken_, false);
  return !stream_over_;
}

bool Sender::BackOff() {
  std::random_device random;
  const double share = std::uniform_real_distribution(0.5, 1.0)(random);
  const absl::MutexLock lock(mutex_);
  const absl::Duration pause = std::min(kFirstBackoff * (1 << failures_), kLongestBackoff);
  if (pause < kLongestBackoff) ++failures_;
  // The shortest wait is kept even in a hurry, or a job that flushes each step would hammer away.
  mutex_.AwaitWithTimeout(absl::Condition(&cancelled_), kFirstBackoff * share);
  const auto interrupted = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return cancelled_ || hurried_;
  };
  mutex_.AwaitWithTimeout(absl::Condition(&interrupted), (pause - kFirstBackoff) * share);
  if (std::exchange(hurried_, false)) failures_ = 0;
  return !cancelled_;
}

void Sender::Hurry() {
  const absl::MutexLock lock(mutex_);
  hurried_ = true;
}

void Sender::Wake() {
  const absl::MutexLock lock(mutex_);
  woken_ = true;
}

void Sender::Cancel() {
  std::shared_ptr<MessageStream> stream;
  {
    const absl::MutexLock lock(mutex_);
    cancelled_ = true;
    stream = stream_;
  }
  // Outside the lock, since gRPC may call the listener from within.
  if (stream != nullptr) stream->Cancel();
}

bool IsRefusal(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
         absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
         MeansRunDeleted(status);
}

bool MeansRunDeleted(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) && status.GetPayload(kErrorTrailer) == "run-deleted";
}

}  // namespace outfeed
