#include "server/http/json_api.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/wrappers.pb.h"
#include "server/runs/user_text.h"
#include "status/macros.h"
#include "utf8_validity.h"

namespace outfeed {
namespace {

namespace json = google::protobuf::json;

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kAlreadyExists:
      return 409;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

absl::StatusOr<std::string> Handle(const Method& method, const Call& call, std::string_view body) {
  OUTFEED_RETURN_IF_ERROR(call.CheckLive());
  const std::unique_ptr<Method::Message> request(method.request_prototype->New());
  const std::unique_ptr<Method::Message> response(method.response_prototype->New());
  if (!absl::StripAsciiWhitespace(body).empty()) {
    if (const absl::Status read = json::JsonStringToMessage(body, request.get()); !read.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the body is not a ", request->GetTypeName(), " in JSON: ", read.message()));
    }
  }
  OUTFEED_RETURN_IF_ERROR(method.handle(call, *request, *response));
  std::string reply;
  OUTFEED_RETURN_IF_ERROR(
      json::MessageToJsonString(*response, &reply, {.always_print_fields_with_no_presence = true}));
  return reply;
}

}  // namespace

JsonReply ErrorReply(const absl::Status& status) {
  // The message may quote a request that was not UTF-8.
  google::protobuf::StringValue message;
  message.set_value(
      status.message().substr(0, utf8_range::SpanStructurallyValid(status.message())));
  std::string quoted;
  if (!json::MessageToJsonString(message, &quoted).ok()) quoted = "\"\"";
  return {HttpStatusOf(status.code()),
          absl::StrCat(R"({"code":")", absl::StatusCodeToString(status.code()), R"(","message":)",
                       quoted, "}")};
}

JsonReply CallWithJson(const MethodTable& methods, std::string_view name, std::string_view body,
                       absl::FunctionRef<bool()> caller_gone) {
  const auto method = std::ranges::find_if(methods.methods(), [&](const Method& m) {
    return m.handle != nullptr && m.descriptor->name() == name;
  });
  if (method == methods.methods().end()) {
    return ErrorReply(absl::NotFoundError(absl::StrCat("there is no unary method ", Quoted(name))));
  }
  Call call;
  absl::StatusOr<std::string> reply;
  absl::Notification done;
  const absl::Status queued = method->pool->TrySubmit(body.size(), [&] {
    reply = Handle(*method, call, body);
    done.Notify();
  });
  if (!queued.ok()) return ErrorReply(queued);
  while (!done.WaitForNotificationWithTimeout(absl::Milliseconds(100))) {
    if (caller_gone()) call.Cancel();
  }
  return reply.ok() ? JsonReply{.body = *std::move(reply)} : ErrorReply(reply.status());
}

}  // namespace outfeed
