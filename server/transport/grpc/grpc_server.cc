#include "server/transport/grpc/grpc_server.h"

#include <deque>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "grpc/credentials.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/base/periodic_task.h"
#include "server/transport/grpc/health.pb.h"
#include "server/transport/grpc/reactors.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr absl::Duration kShutdownGrace = absl::Seconds(5);
constexpr absl::Duration kHealthInterval = absl::Milliseconds(500);

// Registers methods as a generated service with raw callback methods would.
class TableService : public grpc::Service {
 public:
  void Add(const Method& method, Authenticator& authenticator, const Address& listening) {
    using grpc::ByteBuffer;
    using grpc::internal::RpcMethod;
    const std::string& path = paths_.emplace_back(absl::StrCat(
        "/", method.descriptor->service()->full_name(), "/", method.descriptor->name()));
    AddMethod(
        new grpc::internal::RpcServiceMethod(path.c_str(), RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRawCallback(static_cast<int>(paths_.size()) - 1,
                          new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                              [&method, &authenticator, &listening](auto* context) {
                                return ServeCall(method, authenticator, listening, *context);
                              }));
  }

 private:
  std::deque<std::string> paths_;
};

// Hands gRPC new certificates at the first handshake after they have changed.
class CertificateSource {
 public:
  explicit CertificateSource(const ServerTls* tls) : tls_(tls) {}

  // They must not outlive this.
  std::shared_ptr<grpc::ServerCredentials> Credentials() {
    if (tls_ == nullptr) return grpc::InsecureServerCredentials();
    struct Wrapper : grpc::ServerCredentials {
      explicit Wrapper(grpc_server_credentials* wrapped) : ServerCredentials(wrapped) {}
    };
    const auto demand = tls_->material()->client_authorities.empty()
                            ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    return std::make_shared<Wrapper>(grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(demand, Fetch, this)));
  }

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* source, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<CertificateSource*>(source);
    absl::MutexLock lock(self.mutex_);
    const auto material = self.tls_->material();
    if (std::exchange(self.given_, material) == material) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const grpc_ssl_pem_key_cert_pair pair = {material->pair.key.c_str(),
                                             material->pair.certificates.c_str()};
    const std::string& authorities = material->client_authorities;
    *config = grpc_ssl_server_certificate_config_create(
        authorities.empty() ? nullptr : authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const ServerTls* const tls_;
  absl::Mutex mutex_;
  std::shared_ptr<const ServerTls::Material> given_ ABSL_GUARDED_BY(mutex_);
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

class RunningGrpcServer : public GrpcServer {
 public:
  explicit RunningGrpcServer(const TransportParts& parts)
      : parts_(parts), certificates_(parts.tls) {}

  absl::Status Listen(const Address& address) {
    OUTFEED_RETURN_IF_ERROR(CheckBindable(address, "--grpc"));
    listening_ = address;
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
    for (const Method& method : parts_.methods.methods()) {
      services_[std::string(method.descriptor->service()->full_name())].Add(
          method, parts_.authenticator, listening_);
    }
    grpc::ServerBuilder builder;
    Configure(builder);
    builder.AddListeningPort(address.ToString(), certificates_.Credentials(), &listening_.port);
    for (auto& [name, service] : services_) builder.RegisterService(&service);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(absl::StrCat("gRPC cannot listen on ", address.ToString()));
    }
    for (const auto& [name, service] : services_) {
      server_->GetHealthCheckService()->SetServingStatus(name, true);
    }
    health_.Start("health", Clock(), kHealthInterval, [this, serving = true]() mutable {
      const bool ready = parts_.readiness().ok();
      if (std::exchange(serving, ready) == ready) return;
      server_->GetHealthCheckService()->SetServingStatus(ready);
    });
    return absl::OkStatus();
  }

  ~RunningGrpcServer() override {
    if (server_ == nullptr) return;
    health_.Stop();
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(absl::ToChronoTime(absl::Now() + kShutdownGrace));
  }

  int port() const override { return listening_.port; }

 private:
  const TransportParts parts_;
  Address listening_;
  CertificateSource certificates_;
  std::map<std::string, TableService> services_;
  std::unique_ptr<grpc::Server> server_;
  PeriodicTask health_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Address& address,
                                                              const TransportParts& parts) {
  auto server = std::make_unique<RunningGrpcServer>(parts);
  OUTFEED_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace outfeed
