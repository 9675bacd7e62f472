// The server's methods, as plain functions from message to message. Each service adds its own here
// once, and the gRPC and HTTP faces both serve the table, so neither knows any one method.

#ifndef OUTFEED_SERVER_API_METHOD_TABLE_H_
#define OUTFEED_SERVER_API_METHOD_TABLE_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "server/api/call.h"
#include "server/api/stream.h"
#include "server/api/work_pool.h"

namespace outfeed {

struct Method {
  using Message = google::protobuf::Message;

  const google::protobuf::MethodDescriptor* descriptor = nullptr;

  // A unary method runs on its pool, where it may block.
  const Message* request_prototype = nullptr;
  const Message* response_prototype = nullptr;
  WorkPool* pool = nullptr;
  std::function<absl::Status(const Call&, const Message&, Message&)> handle;

  // A bidirectional streaming method has this instead.
  std::function<std::shared_ptr<StreamHandler>(std::shared_ptr<Stream>)> open_stream;
};

// Filled before the server starts, and read-only after that.
class MethodTable {
 public:
  // Adds the unary method `name` ("Decode") of the service in the .proto file of `Request`.
  // `handle` is called as absl::Status(const Call&, const Request&, Response&).
  template <typename Request, typename Response, typename Handler>
  void AddUnary(std::string_view name, WorkPool& pool, Handler handle) {
    methods_.push_back(
        {.descriptor = Find(*Request::descriptor(), name),
         .request_prototype = &Request::default_instance(),
         .response_prototype = &Response::default_instance(),
         .pool = &pool,
         .handle = [handle = std::move(handle)](const Call& call, const Method::Message& request,
                                                Method::Message& response) {
           return handle(call, static_cast<const Request&>(request),
                         static_cast<Response&>(response));
         }});
  }

  template <typename Request>
  void AddStream(std::string_view name, decltype(Method::open_stream)&& open) {
    methods_.push_back(
        {.descriptor = Find(*Request::descriptor(), name), .open_stream = std::move(open)});
  }

  const std::vector<Method>& methods() const { return methods_; }

 private:
  static const google::protobuf::MethodDescriptor* Find(const google::protobuf::Descriptor& request,
                                                        std::string_view name) {
    return request.file()->service(0)->FindMethodByName(name);
  }

  std::vector<Method> methods_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_API_METHOD_TABLE_H_
