#include "client/cpp/connection.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cpp/tls.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub_callback.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/channel_arguments.h"
#include "grpcpp/support/client_callback.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr int kMaxRequestBytes = 64 << 20;
constexpr int kMaxResponseBytes = 1 << 30;
// The server cuts off a client that pings more often than every 10 seconds.
constexpr int kKeepaliveMs = 20'000;

// The process that first used gRPC, or 0.
std::atomic<pid_t> grpc_process = 0;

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
      return {code, absl::StrCat(endpoint.server, " does not offer this call: it is an older ",
                                 "Outfeed server, or another service. ", detail)};
    default:
      return {code, detail};
  }
}

void Authorize(const Endpoint& endpoint, grpc::ClientContext& context) {
  if (!endpoint.token.empty()) context.AddMetadata("authorization", "Bearer " + endpoint.token);
}

// Why a channel cannot connect. gRPC tells that only to a call, which fails at once.
std::string FailureOf(const std::shared_ptr<grpc::Channel>& channel) {
  const grpc::Slice empty;
  const grpc::ByteBuffer sent(&empty, 1);
  grpc::ByteBuffer received;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(1));
  const std::string method = "/grpc.health.v1.Health/Check";
  std::string failure;
  absl::Notification done;
  grpc::GenericStubCallback(channel).UnaryCall(&context, method, {}, &sent, &received,
                                               [&](const grpc::Status& result) {
                                                 failure = result.error_message();
                                                 done.Notify();
                                               });
  done.WaitForNotification();
  return failure;
}

// A connection that was made and then broken at once means that the two ends disagree about TLS.
absl::Status Unreachable(std::string_view server, bool uses_tls, std::string_view failure) {
  const bool broken = std::ranges::any_of(
      std::array{"handshake", "ssl", "peer", "socket closed", "end of tcp", "broken pipe"},
      [&](const char* sign) { return absl::StrContainsIgnoreCase(failure, sign); });
  if (broken && uses_tls) {
    return absl::UnavailableError(
        absl::StrCat("TLS with the server at ", server, " failed (", failure,
                     "); check that it uses TLS, that OUTFEED_TOKEN or OUTFEED_TLS_CA is for it, "
                     "and whether it wants OUTFEED_TLS_CERT"));
  }
  return absl::UnavailableError(absl::StrCat(
      "no Outfeed server answers at ", server,
      "; check that outfeed-server is running and that this is its gRPC address",
      broken ? "; if it uses TLS, set OUTFEED_TOKEN to one of its tokens, or set OUTFEED_TLS_CA"
             : ""));
}

class GrpcStream final : public MessageStream,
                         grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  GrpcStream(const std::shared_ptr<grpc::Channel>& channel, Endpoint endpoint,
             std::string_view method, Listener listener)
      : endpoint_(std::move(endpoint)), method_(method), listener_(std::move(listener)) {
    Authorize(endpoint_, context_);
    grpc::GenericStubCallback(channel).PrepareBidiStreamingCall(&context_, method_, {}, this);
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
    status_ = FromGrpc(status, endpoint_);
    done_.Notify();
  }

  const Endpoint endpoint_;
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
      : endpoint_(std::move(endpoint)), connect_timeout_(connect_timeout) {}

  ~GrpcConnection() override {
    // Even destroying a channel would wait for threads that a forked process does not have.
    if (!IsPossible()) absl::NoDestructor<std::shared_ptr<grpc::Channel>> kept(std::move(channel_));
  }

  const Endpoint& endpoint() const override { return endpoint_; }

  absl::Status Call(std::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response, absl::Duration timeout) override {
    const size_t size = request.ByteSizeLong();
    if (size > kMaxRequestBytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the request has ", size, " bytes, but the server takes at most ", kMaxRequestBytes));
    }
    const absl::Time deadline = absl::Now() + timeout;
    OUTFEED_ASSIGN_OR_RETURN(const auto channel, Connect([&] { return absl::Now() >= deadline; }));

    const grpc::Slice bytes(size);
    request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
    const grpc::ByteBuffer sent(&bytes, 1);
    grpc::ByteBuffer received;
    grpc::ClientContext context;
    Authorize(endpoint_, context);
    context.set_deadline(absl::ToChronoTime(deadline));
    const std::string name(method);
    absl::Status status;
    absl::Notification done;
    grpc::GenericStubCallback(channel).UnaryCall(&context, name, {}, &sent, &received,
                                                 [&](const grpc::Status& result) {
                                                   status = FromGrpc(result, endpoint_);
                                                   done.Notify();
                                                 });
    done.WaitForNotification();
    OUTFEED_RETURN_IF_ERROR(status);
    if (grpc::Slice storage; !response.ParseFromString(Contents(received, storage))) {
      return absl::InternalError(absl::StrCat("the reply to ", method, " cannot be read"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<MessageStream>> Open(std::string_view method,
                                                      MessageStream::Listener listener,
                                                      absl::FunctionRef<bool()> give_up) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto channel, Connect(give_up));
    return std::make_unique<GrpcStream>(channel, endpoint_, method, std::move(listener));
  }

 private:
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(absl::FunctionRef<bool()> give_up) {
    if (!IsPossible()) {
      return absl::FailedPreconditionError(
          "this process was forked from one that had used gRPC, so it cannot reach the server; "
          "call from the parent, or from a process started with exec");
    }
    grpc_process = getpid();
    OUTFEED_ASSIGN_OR_RETURN(std::shared_ptr<grpc::Channel> channel, Channel());
    const absl::Time deadline = absl::Now() + connect_timeout_;
    while (true) {
      const grpc_connectivity_state state = channel->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_READY) return channel;
      if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
        return Unreachable(endpoint_.server, uses_tls_, FailureOf(channel));
      }
      if (absl::Now() >= deadline || give_up()) return Unreachable(endpoint_.server, uses_tls_, "");
      channel->WaitForStateChange(state,
                                  std::chrono::system_clock::now() + std::chrono::milliseconds(20));
    }
  }

  // A channel that has failed would go on failing until its own backoff ended, so it is replaced.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Channel() {
    const absl::MutexLock lock(mutex_);
    if (channel_ == nullptr || channel_->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      grpc::ChannelArguments arguments;
      arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
      arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
      arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
      arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
      arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
      arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
      if (endpoint_.IsLoopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
      OUTFEED_ASSIGN_OR_RETURN(const std::optional<ClientTls> tls, ReadClientTls(endpoint_.token));
      uses_tls_ = tls.has_value();
      if (tls && !tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
      channel_ = grpc::CreateCustomChannel(
          "dns:///" + endpoint_.server,
          tls ? grpc::SslCredentials({tls->authorities, tls->key, tls->certificate})
              : grpc::InsecureChannelCredentials(),
          arguments);
    }
    return channel_;
  }

  const Endpoint endpoint_;
  const absl::Duration connect_timeout_;
  std::atomic<bool> uses_tls_ = false;
  absl::Mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<Connection> Connection::Create(Endpoint endpoint, absl::Duration connect_timeout) {
  return std::make_shared<GrpcConnection>(std::move(endpoint), connect_timeout);
}

bool Connection::IsPossible() {
  const pid_t process = grpc_process;
  return process == 0 || process == getpid();
}

}  // namespace outfeed
