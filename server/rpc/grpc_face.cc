#include "server/rpc/grpc_face.h"

#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/rpc/health.pb.h"
#include "server/rpc/reactors.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr absl::Duration kShutdownGrace = absl::Seconds(5);

// Registers methods as a generated service with raw callback methods would.
class TableService : public grpc::Service {
 public:
  void Add(const Method& method) {
    using grpc::ByteBuffer;
    using grpc::internal::RpcMethod;
    const std::string& path = paths_.emplace_back(absl::StrCat(
        "/", method.descriptor->service()->full_name(), "/", method.descriptor->name()));
    const bool unary = method.open_stream == nullptr;
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), unary ? RpcMethod::NORMAL_RPC : RpcMethod::BIDI_STREAMING, nullptr));
    const int index = static_cast<int>(paths_.size()) - 1;
    if (unary) {
      MarkMethodRawCallback(index, new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(
                                       [&method](auto*, const ByteBuffer* in, ByteBuffer* out) {
                                         return ServeUnary(method, *in, *out);
                                       }));
    } else {
      MarkMethodRawCallback(index, new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                                       [&method](auto*) { return ServeStream(method); }));
    }
  }

 private:
  std::deque<std::string> paths_;
};

void Configure(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageSize);
  // Otherwise a second server on the same port would silently take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Clients ping every 10 s. The server's own pings free the streams of hosts that have vanished.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 4096);
}

class RunningFace : public GrpcFace {
 public:
  absl::Status Listen(const Address& address, const MethodTable& methods) {
    OUTFEED_RETURN_IF_ERROR(CheckBindable(address, "--grpc"));
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
    for (const Method& method : methods.methods()) {
      services_[std::string(method.descriptor->service()->full_name())].Add(method);
    }
    grpc::ServerBuilder builder;
    Configure(builder);
    builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), &port_);
    for (auto& [name, service] : services_) builder.RegisterService(&service);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(absl::StrCat("gRPC cannot listen on ", address.ToString()));
    }
    for (const auto& [name, service] : services_) {
      server_->GetHealthCheckService()->SetServingStatus(name, true);
    }
    return absl::OkStatus();
  }

  ~RunningFace() override {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(absl::ToChronoTime(absl::Now() + kShutdownGrace));
  }

  int port() const override { return port_; }

 private:
  std::map<std::string, TableService> services_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcFace>> GrpcFace::Start(const Address& address,
                                                          const MethodTable& methods) {
  auto face = std::make_unique<RunningFace>();
  OUTFEED_RETURN_IF_ERROR(face->Listen(address, methods));
  return face;
}

}  // namespace outfeed
