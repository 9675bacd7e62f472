#include "client/cpp/transport/connection.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cpp/transport/dialer.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/generic/generic_stub_callback.h"
#include "grpcpp/support/byte_buffer.h"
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

std::string_view Contents(const grpc::ByteBuffer& buffer, grpc::Slice& storage) {
  if (!buffer.TrySingleSlice(&storage).ok() && !buffer.DumpToSingleSlice(&storage).ok()) return {};
  return {reinterpret_cast<const char*>(storage.begin()), storage.size()};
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
  GrpcStream(std::shared_ptr<Dialer> dialer, Dialer::Line line, std::string_view method,
             Listener listener)
      : dialer_(std::move(dialer)),
        line_(std::move(line)),
        method_(method),
        listener_(std::move(listener)) {
    Authorize(dialer_->endpoint(), context_);
    grpc::GenericStubCallback(line_.channel).PrepareBidiStreamingCall(&context_, method_, {}, this);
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
    if (absl::IsUnavailable(status_)) dialer_->Abandon(line_);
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
    grpc::Slice storage;
    listener_.on_message(Contents(incoming_, storage));
    StartRead(&incoming_);
  }

  void OnDone(const grpc::Status& status) override {
    status_ = FromGrpc(status, {line_.address, dialer_->endpoint().token});
    done_.Notify();
  }

  const std::shared_ptr<Dialer> dialer_;
  const Dialer::Line line_;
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

class GrpcConnection final : public Connection {
 public:
  GrpcConnection(Endpoint endpoint, absl::Duration connect_timeout)
      : dialer_(std::make_shared<Dialer>(std::move(endpoint), connect_timeout)) {}

  const Endpoint& endpoint() const override { return dialer_->endpoint(); }

  absl::Status Call(std::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response, absl::Duration timeout) override {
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
      OUTFEED_ASSIGN_OR_RETURN(const Dialer::Line line,
                               repeatable ? dialer_->Connect(too_late)
                                          : dialer_->Search(Dialer::kThoroughDraws, too_late));
      absl::Status status = CallOnce(line, std::string(method), bytes, deadline, response);
      if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
      dialer_->Abandon(line);
      if (tried == tries || absl::IsDeadlineExceeded(status) || too_late()) return status;
    }
  }

  absl::StatusOr<std::unique_ptr<MessageStream>> Open(std::string_view method,
                                                      MessageStream::Listener listener,
                                                      absl::FunctionRef<bool()> give_up) override {
    // One draw: a writer tries again by itself, and thousands may be doing so.
    OUTFEED_ASSIGN_OR_RETURN(Dialer::Line line, dialer_->Search(/*draws=*/1, give_up));
    return std::make_unique<GrpcStream>(dialer_, std::move(line), method, std::move(listener));
  }

 private:
  absl::Status CallOnce(const Dialer::Line& line, const std::string& method,
                        const grpc::Slice& request, absl::Time deadline,
                        google::protobuf::MessageLite& response) const {
    const grpc::ByteBuffer sent(&request, 1);
    grpc::ByteBuffer received;
    grpc::ClientContext context;
    Authorize(endpoint(), context);
    context.set_deadline(absl::ToChronoTime(deadline));
    absl::Status status;
    absl::Notification done;
    grpc::GenericStubCallback(line.channel)
        .UnaryCall(&context, method, {}, &sent, &received, [&](const grpc::Status& result) {
          status = FromGrpc(result, {line.address, endpoint().token});
          done.Notify();
        });
    done.WaitForNotification();
    OUTFEED_RETURN_IF_ERROR(status);
    if (grpc::Slice storage; !response.ParseFromString(Contents(received, storage))) {
      return absl::InternalError(absl::StrCat("the reply to ", method, " cannot be read"));
    }
    return absl::OkStatus();
  }

  // Streams share it, since they may outlive the connection.
  const std::shared_ptr<Dialer> dialer_;
};

}  // namespace

std::shared_ptr<Connection> Connection::Create(Endpoint endpoint, absl::Duration connect_timeout) {
  return std::make_shared<GrpcConnection>(std::move(endpoint), connect_timeout);
}

bool Connection::IsPossible() { return Dialer::IsPossible(); }

}  // namespace outfeed
