#include "server/http/http_face.h"

#include <sys/socket.h>

#include <atomic>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "httplib.h"
#include "server/http/json_api.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using httplib::Request;
using httplib::Response;

void Send(JsonReply reply, Response& response) {
  response.status = reply.http_status;
  response.set_content(std::move(reply.body), "application/json");
}

// A web page that the operator has open must not be able to use this server: neither directly, nor
// by pointing a name of its own at the loopback address.
absl::Status CheckSite(const Request& request, bool loopback) {
  const std::string host = request.get_header_value("Host");
  if (loopback && !host.empty()) {
    std::optional<Address> named = Address::Parse(host);
    if (!named.has_value()) named = Address::Parse(host + ":80");
    if (!named.has_value() || !named->IsLoopback()) {
      return absl::PermissionDeniedError(
          "this server listens on loopback, and the Host header names another machine");
    }
  }
  const std::string origin = request.get_header_value("Origin");
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host) {
    return absl::PermissionDeniedError("requests from pages of other sites are refused");
  }
  return absl::OkStatus();
}

class RunningFace : public HttpFace {
 public:
  absl::Status Listen(const Address& address, const MethodTable& methods,
                      std::function<absl::Status()> readiness) {
    OUTFEED_RETURN_IF_ERROR(CheckBindable(address, "--http"));
    Configure(address.IsLoopback());
    Route(methods, std::move(readiness));
    port_ = address.port == 0 ? server_.bind_to_any_port(address.host) : address.port;
    if (port_ < 0 || (address.port != 0 && !server_.bind_to_port(address.host, port_))) {
      return absl::UnavailableError(absl::StrCat("HTTP cannot listen on ", address.ToString()));
    }
    thread_ = std::thread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
    return absl::OkStatus();
  }

  ~RunningFace() override {
    closing_ = true;
    server_.stop();
    if (thread_.joinable()) thread_.join();
  }

  int port() const override { return port_; }

 private:
  void Configure(bool loopback) {
    // The default would add SO_REUSEPORT, and let a second server share the port.
    server_.set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    });
    server_.new_task_queue = [] { return new httplib::ThreadPool(8, 256); };
    server_.set_tcp_nodelay(true);
    server_.set_payload_max_length(kMaxMessageSize);
    server_.set_default_headers({{"X-Content-Type-Options", "nosniff"}});
    server_.set_pre_routing_handler([loopback](const Request& request, Response& response) {
      const absl::Status allowed = CheckSite(request, loopback);
      if (allowed.ok()) return httplib::Server::HandlerResponse::Unhandled;
      Send(ErrorReply(allowed), response);
      // The unread body must not be taken for the connection's next request.
      response.set_header("Connection", "close");
      return httplib::Server::HandlerResponse::Handled;
    });
  }

  void Route(const MethodTable& methods, std::function<absl::Status()> readiness) {
    server_.Get("/healthz", [](const Request&, Response& response) {
      response.set_content("ok\n", "text/plain");
    });
    server_.Get("/readyz", [readiness = std::move(readiness)](const Request&, Response& response) {
      const absl::Status ready = readiness();
      response.status = ready.ok() ? 200 : 503;
      response.set_content(absl::StrCat(ready.ok() ? "ok" : ready.message(), "\n"), "text/plain");
    });
    // Read here, since httplib would refuse a large body that curl has labelled as a form.
    server_.Post("/api/v1/:method", [this, &methods](const Request& request, Response& response,
                                                     const httplib::ContentReader& read) {
      std::string body;
      const bool whole = !request.is_multipart_form_data() && read([&](const char* data, size_t n) {
        return body.append(data, n).size() <= kMaxMessageSize;
      });
      if (!whole) {
        response.set_header("Connection", "close");
        return Send(ErrorReply(absl::InvalidArgumentError(absl::StrCat(
                        "the body must be JSON of at most ", kMaxMessageSize, " bytes"))),
                    response);
      }
      Send(CallWithJson(methods, request.path_params.at("method"), body,
                        [&] { return closing_ || request.is_connection_closed(); }),
           response);
    });
  }

  httplib::Server server_;
  std::atomic<bool> closing_ = false;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpFace>> HttpFace::Start(const Address& address,
                                                          const MethodTable& methods,
                                                          std::function<absl::Status()> readiness) {
  auto face = std::make_unique<RunningFace>();
  OUTFEED_RETURN_IF_ERROR(face->Listen(address, methods, std::move(readiness)));
  return face;
}

}  // namespace outfeed
