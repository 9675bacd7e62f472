// An HTTP route, without the HTTP library, whose header is slow to compile.

#ifndef OUTFEED_SERVER_TRANSPORT_HTTP_ROUTE_H_
#define OUTFEED_SERVER_TRANSPORT_HTTP_ROUTE_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/services/method_table.h"
#include "server/transport/auth/authenticator.h"

namespace outfeed {

class HttpRequest {
 public:
  virtual ~HttpRequest() = default;

  // Empty if there is none.
  virtual std::string Header(const std::string& name) const = 0;
  virtual std::string Parameter(const std::string& name) const = 0;
  // The caller's address.
  virtual std::string Peer() const = 0;
  // With no token yet.
  virtual Credentials Connection() const = 0;
  virtual bool CallerGone() const = 0;
  // Of a POST, once. It fails if there are more than `max_bytes`.
  virtual absl::StatusOr<std::string> ReadBody(size_t max_bytes) const = 0;
};

struct HttpReply {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers = {{"Cache-Control", "no-store"}};
};

// {"code": "NOT_FOUND", "message": "..."}, with the HTTP status that goes with the code.
HttpReply ErrorReply(const absl::Status& status);

// In protobuf's JSON mapping.
HttpReply JsonReply(const google::protobuf::Message& message);
// An empty body stands for an empty message.
absl::Status ParseJson(std::string_view body, google::protobuf::Message& message);

struct Route {
  // GET serves HEAD too.
  std::string method;
  std::string path;
  // nullopt for a route that needs no token, and so must show nothing of any run.
  std::optional<Access> access = Access();
  // Called only once the authenticator has admitted the request. The caller is empty if there is no
  // `access`.
  std::function<HttpReply(const HttpRequest&, const Caller&)> handle;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_HTTP_ROUTE_H_
