#include "client/cpp/transport/connection.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cpp/transport/dialer.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/generic/generic_stub_callback.h"
#include "grpcpp/support/client_callback.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr int kMaxRequestBytes = 64 << 20;
// Of a call, where there are other servers to try.
constexpr int kMaxTries = 3;

// Whether a call whose answer was lost may be made again.
bool IsRepeatable(std::string_view path) {
  const std::string_view method = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(
      std::array{"Get", "List", "Read", "Tail", "Decode", "Score", "Align", "Write", "Set", "Stop"},
      [&](const char* verb) { return method.starts_with(verb); });
}

std::string_view BytesOf(const grpc::Slice& slice) {
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

absl::Status FromGrpc(const grpc::Status& status, const Endpoint& endpoint) {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string detail = status.error_message();
  switch (code) {
    case absl::StatusCode::kUnavailable:
      return {code, absl::StrCat("the server at ", endpoint.server, " is unavailable: ", detail)};
    case absl::StatusCode::kDeadlineExceeded:
      return {code, absl::StrCat("the server at ", endpoint.server, " did not answer in time")};
    case absl::StatusCode::kUnauthenticated:
      return {code, absl::StrCat("the server at ", endpoint.server,
                                 endpoint.token.empty() ? " wants a token" : " refused the token",
                                 " (", detail, "); set OUTFEED_TOKEN")};
    case absl::StatusCode::kUnimplemented:
      return {code, absl::StrCat(endpoint.server,
                                 " does not offer this call: it is a decode-only or an older ",
                                 "Outfeed server, or another service. ", detail)};
    default:
      return {code, detail};
  }
}

void Authorize(const Endpoint& endpoint, grpc::ClientContext& context) {
  if (!endpoint.token.empty()) context.AddMetadata("authorization", "Bearer " + endpoint.token);
}

class GrpcStream final : public MessageStream,
                         grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  GrpcStream(std::shared_ptr<Dialer> dialer, Dialer::Link link, std::string_view method,
             Listener listener)
      : dialer_(std::move(dialer)),
        link_(std::move(link)),
        method_(method),
        listener_(std::move(listener)) {
    Authorize(dialer_->endpoint(), context_);
    grpc::GenericStubCallback(link_.channel).PrepareBidiStreamingCall(&context_, method_, {}, this);
    AddHold();  // Writes start outside the reactions, until Finish.
    StartRead(&incoming_);
    StartCall();
  }

  ~GrpcStream() override {
    Cancel();
    Finish().IgnoreError();
  }

  bool Write(std::string_view head, std::string_view body,
             std::shared_ptr<const void> owner) override {
    if (broken_) return false;
    using Owner = std::shared_ptr<const void>;
    grpc::Slice slices[2] = {grpc::Slice(head.data(), head.size())};
    if (!body.empty()) {
      slices[1] = grpc::Slice(
          const_cast<char*>(body.data()), body.size(),
          [](void* kept) { delete static_cast<Owner*>(kept); }, new Owner(std::move(owner)));
    }
    const grpc::ByteBuffer message(slices, body.empty() ? 1 : 2);
    StartWrite(&message);
    const absl::MutexLock lock(mutex_, absl::Condition(this, &GrpcStream::HasWritten));
    broken_ = !*std::exchange(written_, std::nullopt);
    return !broken_;
  }

  void Cancel() override { context_.TryCancel(); }

  absl::Status Finish() override {
    if (!std::exchange(finished_, true)) {
      if (!std::exchange(broken_, true)) StartWritesDone();
      RemoveHold();
    }
    done_.WaitForNotification();
    if (absl::IsUnavailable(status_)) dialer_->Abandon(link_);
    return status_;
  }

 private:
  bool HasWritten() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return written_.has_value(); }

  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(mutex_);
    written_ = ok;
  }

  void OnReadDone(bool ok) override {
    if (!ok) return listener_.on_end();
    listener_.on_message(BytesOf(Flatten(incoming_)));
    StartRead(&incoming_);
  }

  void OnDone(const grpc::Status& status) override {
    status_ = FromGrpc(status, {link_.address, dialer_->endpoint().token});
    const auto& trailers = context_.GetServerTrailingMetadata();
    if (const auto error = trailers.find(kErrorTrailer); error != trailers.end()) {
      status_.SetPayload(kErrorTrailer,
                         absl::Cord(std::string_view(error->second.data(), error->second.size())));
    }
    done_.Notify();
  }

  const std::shared_ptr<Dialer> dialer_;
  const Dialer::Link link_;
  const std::string method_;
  const Listener listener_;
  grpc::ClientContext context_;
  grpc::ByteBuffer incoming_;
  bool broken_ = false;
  bool finished_ = false;
  absl::Status status_;
  absl::Notification done_;
  absl::Mutex mutex_;
  std::optional<bool> written_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Connection::Connection(Endpoint endpoint, absl::Duration connect_timeout)
    : dialer_(std::make_shared<Dialer>(std::move(endpoint), connect_timeout)) {}

const Endpoint& Connection::endpoint() const { return dialer_->endpoint(); }

absl::Status Connection::Call(std::string_view method, const google::protobuf::MessageLite& request,
                              google::protobuf::MessageLite& response,
                              absl::Duration timeout) const {
  const size_t size = request.ByteSizeLong();
  if (size > kMaxRequestBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the request has ", size, " bytes, but the server takes at most ", kMaxRequestBytes));
  }
  const grpc::Slice bytes(size);
  request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  const absl::Time deadline = absl::Now() + timeout;
  const auto too_late = [&] { return absl::Now() >= deadline; };
  // What cannot be repeated goes to a server that has just answered.
  const bool repeatable = IsRepeatable(method);
  const int tries = repeatable && dialer_->has_choice() ? kMaxTries : 1;
  for (int tried = 1;; ++tried) {
    OUTFEED_ASSIGN_OR_RETURN(const Dialer::Link link,
                             repeatable ? dialer_->Connect(too_late)
                                        : dialer_->Search(Dialer::kThoroughDraws, too_late));
    grpc::ClientContext context;
    Authorize(endpoint(), context);
    context.set_deadline(absl::ToChronoTime(deadline));
    const UnaryReply reply =
        CallUnary(link, context, std::string(method), bytes, [] { return false; });
    absl::Status status = FromGrpc(reply.status, {link.address, endpoint().token});
    if (status.ok() && !response.ParseFromString(BytesOf(reply.message))) {
      return absl::InternalError(absl::StrCat("the reply to ", method, " cannot be read"));
    }
    if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
    dialer_->Abandon(link);
    if (tried == tries || absl::IsDeadlineExceeded(status) || too_late()) return status;
  }
}

absl::StatusOr<std::unique_ptr<MessageStream>> Connection::Open(
    std::string_view method, MessageStream::Listener listener,
    absl::FunctionRef<bool()> give_up) const {
  // One draw: a writer tries again by itself, and thousands may be doing so.
  OUTFEED_ASSIGN_OR_RETURN(Dialer::Link link, dialer_->Search(/*draws=*/1, give_up));
  return std::make_unique<GrpcStream>(dialer_, std::move(link), method, std::move(listener));
}

}  // namespace outfeed
