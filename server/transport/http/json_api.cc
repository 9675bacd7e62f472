#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "server/transport/auth/dispatch.h"
#include "server/transport/http/router.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::StatusOr<HttpReply> Handle(const Authenticator& authenticator, const Caller& caller,
                                 const Method& method, const Call& call, std::string_view body) {
  OUTFEED_RETURN_IF_ERROR(call.CheckLive());
  const std::unique_ptr<Method::Message> request(method.request_prototype->New());
  const std::unique_ptr<Method::Message> response(method.response_prototype->New());
  OUTFEED_RETURN_IF_ERROR(ParseJson(body, *request));
  OUTFEED_RETURN_IF_ERROR(Dispatch(authenticator, caller, method, call, *request, *response));
  return JsonReply(*response);
}

absl::StatusOr<HttpReply> CallOnPool(const Authenticator& authenticator, const Caller& caller,
                                     const Method& method, const HttpRequest& request) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string body, request.ReadBody(MaxRequestBytes(method)));
  Call call(caller.grant);
  absl::StatusOr<HttpReply> reply;
  absl::Notification done;
  OUTFEED_RETURN_IF_ERROR(method.pool->TrySubmit(body.size(), [&] {
    reply = Handle(authenticator, caller, method, call, body);
    done.Notify();
  }));
  while (!done.WaitForNotificationWithTimeout(absl::Milliseconds(100))) {
    if (request.CallerGone()) call.Cancel();
  }
  return reply;
}

}  // namespace

void AddMethodRoutes(const MethodTable& methods, const Authenticator& authenticator,
                     std::vector<Route>& routes) {
  for (const Method& method : methods.methods()) {
    if (method.handle == nullptr) continue;
    const auto handle = [&method, &authenticator](const HttpRequest& request,
                                                  const Caller& caller) {
      const CallMeter meter(method, request.Peer());
      absl::StatusOr<HttpReply> reply = CallOnPool(authenticator, caller, method, request);
      meter.Finish(reply.status());
      return reply.ok() ? *std::move(reply) : ErrorReply(reply.status());
    };
    routes.push_back({"POST", absl::StrCat(kMethodPathPrefix, method.descriptor->name()),
                      method.access, handle});
  }
}

}  // namespace outfeed
