// The server's methods, as plain functions from message to message. Each service adds its own here
// once, and the gRPC and HTTP servers both serve the table, so neither knows any one method.
//
// On a server with tokens, nobody can call a method until it says who may:
//
//   table.Add(pool, parts, GetRun).OnRuns(Role::kRead);

#ifndef OUTFEED_SERVER_SERVICES_METHOD_TABLE_H_
#define OUTFEED_SERVER_SERVICES_METHOD_TABLE_H_

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/message_lite.h"
#include "server/base/call.h"
#include "server/base/grant.h"
#include "server/base/stream.h"
#include "server/base/work_pool.h"

namespace outfeed {

// Who may use a method or an HTTP route.
struct Access {
  enum class Scope { kUndeclared, kRuns, kOwnProjects, kServer };

  Scope scope = Scope::kUndeclared;
  Role role = Role::kAdmin;
  // For kRuns.
  std::vector<std::string> run_fields;
};

struct Method {
  using Message = google::protobuf::Message;

  // The token must have `role`, and cover every run or project that these string fields of the
  // request name. They may be repeated, or nested as in "hello.writer.run". Only for unary methods.
  void OnRuns(Role role, std::vector<std::string> fields = {"run"}) {
    access = {Access::Scope::kRuns, role, std::move(fields)};
  }

  // Any token with `role` will do. The handler either touches no run, or keeps to those that
  // `Call::grant` covers.
  void OnOwnProjects(Role role) { access = {Access::Scope::kOwnProjects, role}; }

  // The token must have `role` for all projects.
  void OnServer(Role role) { access = {Access::Scope::kServer, role}; }

  const google::protobuf::MethodDescriptor* descriptor = nullptr;
  Access access;

  // A unary method runs on its pool, where it may block.
  const Message* request_prototype = nullptr;
  const Message* response_prototype = nullptr;
  WorkPool* pool = nullptr;
  std::function<absl::Status(const Call&, const Message&, Message&)> handle;

  // A bidirectional streaming method has this instead.
  std::function<std::shared_ptr<StreamHandler>(std::shared_ptr<Stream>)> open_stream;
};

// Runs `query`, an absl::Status(), again for as long as sealing takes something away from under it.
// Each try begins from the latest manifests, so what is missed again and again is lost.
template <typename Query>
absl::Status RetryIfAborted(const Call& call, google::protobuf::MessageLite& response,
                            Query query) {
  absl::Status last;
  for (int misses = 0; misses < 3;) {
    response.Clear();
    absl::Status status = query();
    if (!absl::IsAborted(status)) return status;
    if (call.cancelled()) return call.CheckLive();
    misses = status == last ? misses + 1 : 1;
    last = std::move(status);
  }
  return absl::DataLossError(absl::StrCat("the store is damaged: ", last.message()));
}

// Filled before the server starts, and read-only after that.
class MethodTable {
 public:
  // Adds the method that takes `Request`. It is done again if sealing takes something away from
  // under it, so it must be safe to repeat. `parts` must outlive the table.
  template <typename Parts, typename Request, typename Response>
  Method& Add(WorkPool& pool, const std::type_identity_t<Parts>& parts,
              absl::Status (*handle)(const Parts&, const Call&, const Request&, Response&)) {
    return AddUnary<Request, Response>(
        pool, [handle, &parts](const Call& call, const Request& request, Response& response) {
          return RetryIfAborted(call, response,
                                [&] { return handle(parts, call, request, response); });
        });
  }

  // For any other. `handle` is called as absl::Status(const Call&, const Request&, Response&).
  template <typename Request, typename Response, typename Handler>
  Method& AddUnary(WorkPool& pool, Handler handle) {
    methods_.push_back(
        {.descriptor = MethodOf(*Request::descriptor()),
         .request_prototype = &Request::default_instance(),
         .response_prototype = &Response::default_instance(),
         .pool = &pool,
         .handle = [handle = std::move(handle)](const Call& call, const Method::Message& request,
                                                Method::Message& response) {
           return handle(call, static_cast<const Request&>(request),
                         static_cast<Response&>(response));
         }});
    return methods_.back();
  }

  template <typename Request>
  Method& AddStream(decltype(Method::open_stream)&& open) {
    methods_.push_back(
        {.descriptor = MethodOf(*Request::descriptor()), .open_stream = std::move(open)});
    return methods_.back();
  }

  const std::vector<Method>& methods() const { return methods_; }

 private:
  // Each method has a request type of its own, in its service's file.
  static const google::protobuf::MethodDescriptor* MethodOf(
      const google::protobuf::Descriptor& request) {
    const google::protobuf::ServiceDescriptor& service = *request.file()->service(0);
    for (int i = 0; i < service.method_count(); ++i) {
      if (service.method(i)->input_type() == &request) return service.method(i);
    }
    return nullptr;
  }

  std::vector<Method> methods_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_METHOD_TABLE_H_
