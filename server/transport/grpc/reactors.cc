#include "server/transport/grpc/reactors.h"

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "formats/text/utf8.h"
#include "server/admin/tokens/secret.h"
#include "server/transport/auth/dispatch.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using BidiReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Escaping may triple it, and clients refuse trailers past 8 KiB.
constexpr size_t kMaxStatusBytes = 2000;
constexpr size_t kMaxUnsentResponses = 16;
constexpr size_t kMaxArrivingRequests = 8;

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

std::string_view TokenOf(const grpc::CallbackServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return "";
  return BearerToken({header->second.data(), header->second.size()});
}

// gRPC names a peer as "ipv4:1.2.3.4:5" or "ipv6:%5B::1%5D:5", and does not say what that called.
Credentials CredentialsOf(const grpc::CallbackServerContext& context, std::string_view peer,
                          Address listening) {
  const Address from = Address::Parse(absl::StrReplaceAll(peer.substr(peer.find(':') + 1),
                                                          {{"%5B", "["}, {"%5D", "]"}}))
                           .value_or(Address());
  if (absl::EqualsIgnoreCase(listening.host, "localhost")) {
    listening.host = peer.starts_with("ipv6") ? "::1" : "127.0.0.1";
  }
  return {std::string(TokenOf(context)), {from.host, from.port}, {listening.host, listening.port}};
}

class RefusingReactor : public BidiReactor {
 public:
  RefusingReactor(const CallMeter& meter, const absl::Status& status) {
    meter.Finish(status);
    Finish(ToGrpc(status));
  }

  void OnDone() override { delete this; }
};

// Lets only so many unary requests of one connection arrive at once. Flow control holds the others
// back, where they would otherwise all be in memory before any queue could refuse them.
class Arrivals {
 public:
  static Arrivals& Get() {
    static absl::NoDestructor<Arrivals> arrivals;
    return *arrivals;
  }

  // Calls `read` now, or when its turn comes. Each must be followed by Leave.
  void Enter(const std::string& peer, std::function<void()> read) {
    {
      absl::MutexLock lock(mutex_);
      Line& line = lines_[peer];
      if (line.reading == kMaxArrivingRequests) return line.waiting.push_back(std::move(read));
      ++line.reading;
    }
    read();
  }

  void Leave(const std::string& peer) {
    std::function<void()> next;
    {
      absl::MutexLock lock(mutex_);
      Line& line = lines_[peer];
      if (line.waiting.empty()) {
        if (--line.reading == 0) lines_.erase(peer);
        return;
      }
      next = std::move(line.waiting.front());
      line.waiting.pop_front();
    }
    next();
  }

 private:
  struct Line {
    size_t reading = 0;
    std::list<std::function<void()>> waiting;
  };

  absl::Mutex mutex_;
  std::map<std::string, Line> lines_ ABSL_GUARDED_BY(mutex_);
};

class UnaryReactor : public BidiReactor {
 public:
  UnaryReactor(const Method& method, const Authenticator& authenticator, Caller caller,
               std::string peer, CallMeter meter)
      : method_(method),
        authenticator_(authenticator),
        caller_(std::move(caller)),
        peer_(std::move(peer)),
        meter_(std::move(meter)),
        call_(caller_.grant) {
    Arrivals::Get().Enter(peer_, [this] { StartRead(&request_); });
  }

  void OnReadDone(bool ok) override {
    Arrivals::Get().Leave(peer_);
    // gRPC itself tells the caller of a message past kMaxMessageSize.
    if (!ok) return End(absl::InvalidArgumentError("no request arrived"));
    if (const size_t limit = MaxRequestBytes(method_); request_.Length() > limit) {
      return End(absl::InvalidArgumentError(absl::StrCat("the request has ", request_.Length(),
                                                         " bytes, past the limit of ", limit)));
    }
    const absl::Status queued =
        method_.pool->TrySubmit(request_.Length(), [this] { End(Handle()); });
    if (!queued.ok()) End(queued);
  }

  void OnCancel() override { call_.Cancel(); }
  void OnDone() override { delete this; }

 private:
  absl::Status Handle() {
    OUTFEED_RETURN_IF_ERROR(call_.CheckLive());
    const std::unique_ptr<Method::Message> request(method_.request_prototype->New());
    const std::unique_ptr<Method::Message> response(method_.response_prototype->New());
    if (const auto bytes = ToString(request_);
        !bytes.has_value() || !request->ParseFromString(*bytes)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the message is not a valid ", request->GetTypeName(), "; is all its text UTF-8?"));
    }
    request_.Clear();
    OUTFEED_RETURN_IF_ERROR(Dispatch(authenticator_, caller_, method_, call_, *request, *response));
    response_ = Serialize(*response);
    return absl::OkStatus();
  }

  void End(const absl::Status& status) {
    meter_.Finish(status);
    status.ok() ? StartWriteAndFinish(&response_, {}, grpc::Status::OK) : Finish(ToGrpc(status));
  }

  const Method& method_;
  const Authenticator& authenticator_;
  const Caller caller_;
  const std::string peer_;
  const CallMeter meter_;
  Call call_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
};

// Keeps gRPC's rules: one read and one write in flight, and one Finish, never during a write. It
// outlives the reactor for as long as a handler holds it, but never touches that after Finish.
class ReactorStream : public Stream {
 public:
  ReactorStream(BidiReactor& reactor, grpc::CallbackServerContext& context,
                std::shared_ptr<const Grant> grant)
      : call_(std::move(grant)), context_(context), reactor_(&reactor) {}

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

  // Returns how the call ended, once no other thread is inside the reactor.
  absl::Status Detach() {
    absl::Status status;
    Change([&] {
      reactor_ = nullptr;
      status = ending_.value_or(absl::CancelledError());
    });
    return status;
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
      if (const auto error = ending_->GetPayload(kErrorTrailer)) {
        context_.AddTrailingMetadata(kErrorTrailer, std::string(*error));
      }
      std::exchange(reactor_, nullptr)->Finish(ToGrpc(*ending_));
    }
  }

  Call call_;
  // It lives as long as the reactor does.
  grpc::CallbackServerContext& context_;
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
  StreamReactor(grpc::CallbackServerContext& context, const Method& method,
                Authenticator& authenticator, const Caller& caller, CallMeter meter)
      : meter_(std::move(meter)),
        stream_(std::make_shared<ReactorStream>(*this, context, caller.grant)) {
    auto hold = authenticator.HoldStream(
        caller, [stream = stream_](absl::Status why) { stream->Finish(std::move(why)); });
    if (!hold.ok()) {
      stream_->Finish(hold.status());
      return;
    }
    hold_ = *std::move(hold);
    handler_ = method.open_stream(stream_);
    stream_->Read();
  }

  void OnReadDone(bool ok) override {
    if (!ok) return handler_->OnEndOfMessages();
    if (auto bytes = stream_->TakeMessage()) handler_->OnMessage(*std::move(bytes));
  }

  void OnWriteDone(bool ok) override { stream_->WriteDone(ok); }
  void OnCancel() override { stream_->Cancel(); }

  void OnDone() override {
    meter_.Finish(stream_->Detach());
    if (handler_ != nullptr) handler_->OnClosed();
    delete this;
  }

 private:
  const CallMeter meter_;
  const std::shared_ptr<ReactorStream> stream_;
  // Both are null for a stream that is past a limit, and which is never read.
  std::shared_ptr<void> hold_;
  std::shared_ptr<StreamHandler> handler_;
};

}  // namespace

BidiReactor* ServeCall(const Method& method, Authenticator& authenticator, const Address& listening,
                       grpc::CallbackServerContext& context) {
  const std::string peer = context.peer();
  CallMeter meter(method, peer);
  absl::StatusOr<Caller> caller =
      authenticator.Admit(CredentialsOf(context, peer, listening), method.access);
  if (!caller.ok()) return new RefusingReactor(meter, caller.status());
  if (method.open_stream != nullptr)
    return new StreamReactor(context, method, authenticator, *caller, std::move(meter));
  return new UnaryReactor(method, authenticator, *std::move(caller), peer, std::move(meter));
}

}  // namespace outfeed
