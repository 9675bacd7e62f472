#include "server/rpc/reactors.h"

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "server/runs/user_text.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using BidiReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Escaping may triple it, and clients refuse trailers past 8 KiB.
constexpr size_t kMaxStatusBytes = 2000;
constexpr size_t kMaxUnsentResponses = 16;

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(Truncated(status.message(), kMaxStatusBytes))};
}

// nullopt if the message was compressed and cannot be decompressed.
std::optional<std::string> ToString(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) return std::nullopt;
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
  return bytes;
}

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  grpc::Slice slice(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

class UnaryReactor : public grpc::ServerUnaryReactor {
 public:
  UnaryReactor(const Method& method, const grpc::ByteBuffer& request, grpc::ByteBuffer& response) {
    const absl::Status queued = method.pool->TrySubmit(
        request.Length(), [&, this] { Finish(ToGrpc(Handle(method, request, response))); });
    if (!queued.ok()) Finish(ToGrpc(queued));
  }

  void OnCancel() override { call_.Cancel(); }
  void OnDone() override { delete this; }

 private:
  absl::Status Handle(const Method& method, const grpc::ByteBuffer& in, grpc::ByteBuffer& out) {
    OUTFEED_RETURN_IF_ERROR(call_.CheckLive());
    const std::unique_ptr<Method::Message> request(method.request_prototype->New());
    const std::unique_ptr<Method::Message> response(method.response_prototype->New());
    if (const auto bytes = ToString(in); !bytes.has_value() || !request->ParseFromString(*bytes)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the message is not a valid ", request->GetTypeName(), "; is all its text UTF-8?"));
    }
    OUTFEED_RETURN_IF_ERROR(method.handle(call_, *request, *response));
    out = Serialize(*response);
    return absl::OkStatus();
  }

  Call call_;
};

// Keeps gRPC's rules: one read and one write in flight, and one Finish, never during a write. It
// outlives the reactor for as long as a handler holds it, but never touches that after Finish.
class ReactorStream : public Stream {
 public:
  explicit ReactorStream(BidiReactor& reactor) : reactor_(&reactor) {}

  const Call& call() const override { return call_; }

  void Read() override {
    Change([this] { read_wanted_ = true; });
  }

  void Write(const google::protobuf::MessageLite& response) override {
    grpc::ByteBuffer bytes = Serialize(response);
    Change([&] {
      if (!ending_.has_value()) unsent_.push_back(std::move(bytes));
    });
  }

  void Finish(absl::Status status) override {
    Change([&] {
      if (!ending_.has_value()) ending_ = std::move(status);
    });
  }

  // nullopt if the handler should not hear of it, because the call is ending.
  std::optional<std::string> TakeMessage() {
    std::optional<std::string> bytes = ToString(incoming_);
    incoming_.Clear();
    if (!bytes.has_value()) Finish(absl::InvalidArgumentError("a message cannot be decompressed"));
    absl::MutexLock lock(mutex_);
    reading_ = false;
    return ending_.has_value() ? std::nullopt : std::move(bytes);
  }

  void WriteDone(bool sent) {
    if (!sent) Cancel();
    Change([this] {
      writing_ = false;
      unsent_.pop_front();
    });
  }

  void Cancel() {
    call_.Cancel();
    Finish(absl::CancelledError());
  }

  // Returns once no other thread is inside the reactor.
  void Detach() {
    Change([this] { reactor_ = nullptr; });
  }

 private:
  template <typename Function>
  void Change(Function change) {
    absl::MutexLock lock(mutex_);
    change();
    if (reactor_ == nullptr) return;
    if (read_wanted_ && !reading_ && !ending_.has_value() && unsent_.size() < kMaxUnsentResponses) {
      read_wanted_ = false;
      reading_ = true;
      reactor_->StartRead(&incoming_);
    }
    if (writing_) return;
    if (!unsent_.empty() && !call_.cancelled()) {
      writing_ = true;
      reactor_->StartWrite(&unsent_.front());
    } else if (ending_.has_value()) {
      std::exchange(reactor_, nullptr)->Finish(ToGrpc(*ending_));
    }
  }

  Call call_;
  // gRPC's while a read is in flight, and then the reaction's.
  grpc::ByteBuffer incoming_;
  absl::Mutex mutex_;
  // All below is guarded by `mutex_`, which only Change and TakeMessage take.
  BidiReactor* reactor_;
  bool read_wanted_ = false;
  bool reading_ = false;
  bool writing_ = false;
  std::deque<grpc::ByteBuffer> unsent_;
  std::optional<absl::Status> ending_;
};

class StreamReactor : public BidiReactor {
 public:
  explicit StreamReactor(const Method& method)
      : stream_(std::make_shared<ReactorStream>(*this)), handler_(method.open_stream(stream_)) {
    stream_->Read();
  }

  void OnReadDone(bool ok) override {
    if (!ok) return handler_->OnEndOfMessages();
    if (auto bytes = stream_->TakeMessage()) handler_->OnMessage(*std::move(bytes));
  }

  void OnWriteDone(bool ok) override { stream_->WriteDone(ok); }
  void OnCancel() override { stream_->Cancel(); }

  void OnDone() override {
    stream_->Detach();
    handler_->OnClosed();
    delete this;
  }

 private:
  const std::shared_ptr<ReactorStream> stream_;
  const std::shared_ptr<StreamHandler> handler_;
};

}  // namespace

grpc::ServerUnaryReactor* ServeUnary(const Method& method, const grpc::ByteBuffer& request,
                                     grpc::ByteBuffer& response) {
  return new UnaryReactor(method, request, response);
}

BidiReactor* ServeStream(const Method& method) { return new StreamReactor(method); }

}  // namespace outfeed
