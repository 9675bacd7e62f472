#include "server/transport/http/http_server.h"

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "httplib.h"
#include "server/transport/http/router.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using httplib::ContentReader;
using httplib::Request;
using httplib::Response;

// Of all requests' bodies together. A small one is never refused for it.
constexpr size_t kMaxBodyBytesInHand = 512 << 20;
constexpr size_t kSmallBodyBytes = 1 << 20;
std::atomic<size_t> body_bytes_in_hand = 0;

class LibraryRequest : public HttpRequest {
 public:
  // `read` is null unless it is a POST.
  LibraryRequest(const Request& request, const ContentReader* read,
                 const std::atomic<bool>& closing)
      : request_(request), read_(read), closing_(closing) {}
  ~LibraryRequest() override { body_bytes_in_hand -= reserved_; }

  std::string Header(const std::string& name) const override {
    return request_.get_header_value(name);
  }
  std::string Parameter(const std::string& name) const override {
    return request_.get_param_value(name);
  }
  std::string Peer() const override {
    return Address{request_.remote_addr, request_.remote_port}.ToString();
  }

  Credentials Connection() const override {
    return {.from = {request_.remote_addr, request_.remote_port},
            .to = {request_.local_addr, request_.local_port}};
  }

  bool CallerGone() const override {
    if (closing_ || request_.is_connection_closed()) return true;
    if (request_.ssl == nullptr) return false;
    // httplib takes the farewell that TLS sends for a sign of life.
    pollfd socket = {.fd = SSL_get_fd(static_cast<const SSL*>(request_.ssl)), .events = POLLRDHUP};
    return poll(&socket, 1, 0) > 0;
  }

  absl::StatusOr<std::string> ReadBody(size_t max_bytes) const override {
    std::string body;
    bool room = true;
    const auto fits = [&](size_t size) {
      if (size > max_bytes) return false;
      room = Reserve(size);
      return room;
    };
    const auto append = [&](const char* data, size_t size) {
      return fits(body.append(data, size).size());
    };
    if (read_ != nullptr && !request_.is_multipart_form_data() &&
        fits(request_.get_header_value_u64("Content-Length")) && (*read_)(append)) {
      return body;
    }
    if (!room) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the server is taking in its limit of ", kMaxBodyBytesInHand,
                       " bytes of large requests; try again shortly"));
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the body must be JSON, within the limit of ", max_bytes, " bytes"));
  }

 private:
  bool Reserve(size_t size) const {
    if (size <= reserved_ || size <= kSmallBodyBytes) return true;
    const size_t more = size - std::exchange(reserved_, size);
    return (body_bytes_in_hand += more) <= kMaxBodyBytesInHand;
  }

  const Request& request_;
  const ContentReader* const read_;
  const std::atomic<bool>& closing_;
  mutable size_t reserved_ = 0;
};

// Each handshake takes the certificates of the moment. None is resumed, since that would skip the
// check of the client's certificate against authorities that may have changed.
std::unique_ptr<httplib::Server> NewServer(const ServerTls* tls) {
  if (tls == nullptr) return std::make_unique<httplib::Server>();
  const auto configure = [](SSL* connection, void* argument) -> int {
    const auto material = static_cast<const ServerTls*>(argument)->material();
    return ConfigureConnection(*connection, material->pair, material->client_authorities).ok();
  };
  return std::make_unique<httplib::SSLServer>([&](httplib::tls::ctx_t handle) {
    auto* context = static_cast<SSL_CTX*>(handle);
    SSL_CTX_set_cert_cb(context, configure, const_cast<ServerTls*>(tls));
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    return SSL_CTX_set_num_tickets(context, 0) == 1 &&
           SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1;
  });
}

class RunningHttpServer : public HttpServer {
 public:
  RunningHttpServer(const Address& address, const TransportParts& parts, int grpc_port,
                    metrics::RunExposition runs)
      : router_(parts, grpc_port, std::move(runs), address.IsLoopback()),
        server_(NewServer(parts.tls)) {}

  absl::Status Listen(const Address& address) {
    OUTFEED_RETURN_IF_ERROR(CheckBindable(address, "--http"));
    Configure();
    port_ = address.port == 0 ? server_->bind_to_any_port(address.host) : address.port;
    if (port_ < 0 || (address.port != 0 && !server_->bind_to_port(address.host, port_))) {
      return absl::UnavailableError(absl::StrCat("HTTP cannot listen on ", address.ToString()));
    }
    thread_ = std::thread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return absl::OkStatus();
  }

  ~RunningHttpServer() override {
    closing_ = true;
    server_->stop();
    if (thread_.joinable()) thread_.join();
  }

  int port() const override { return port_; }

 private:
  void Configure() {
    // The default would add SO_REUSEPORT, and let a second server share the port.
    server_->set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    });
    server_->new_task_queue = [] { return new httplib::ThreadPool(8, 256); };
    server_->set_tcp_nodelay(true);
    // ReadBody has the real limits. Up to this much of a refused body is read and dropped, so that
    // a client which sends all before it reads still gets the refusal.
    server_->set_payload_max_length(size_t{4} * kMaxMessageSize);
    server_->set_default_headers({{"X-Content-Type-Options", "nosniff"}});

    // All but a known POST is answered here, before httplib would read its body into memory.
    server_->set_pre_routing_handler([this](const Request& request, Response& response) {
      using Outcome = httplib::Server::HandlerResponse;
      // Such a request has no body, but httplib would wait for one until the connection ends.
      if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
        const_cast<Request&>(request).set_header("Content-Length", "0");
      }
      if (request.method == "POST" && router_.Find("POST", request.path) != nullptr) {
        return Outcome::Unhandled;
      }
      Serve(request, nullptr, response);
      return Outcome::Handled;
    });
    for (const Route& route : router_.routes()) {
      if (route.method != "POST") continue;
      server_->Post(route.path,
                    [this](const Request& request, Response& response, const ContentReader& read) {
                      Serve(request, &read, response);
                    });
    }
  }

  void Serve(const Request& request, const ContentReader* read, Response& response) const {
    HttpReply reply =
        router_.Serve(request.method, request.path, LibraryRequest(request, read, closing_));
    response.status = reply.status;
    for (const auto& [name, value] : reply.headers) response.set_header(name, value);
    response.set_content(std::move(reply.body), reply.content_type);
  }

  const Router router_;
  const std::unique_ptr<httplib::Server> server_;
  std::atomic<bool> closing_ = false;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address,
                                                              const TransportParts& parts,
                                                              int grpc_port,
                                                              metrics::RunExposition runs) {
  auto server = std::make_unique<RunningHttpServer>(address, parts, grpc_port, std::move(runs));
  OUTFEED_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace outfeed
