#include "server/transport/http/route.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/wrappers.pb.h"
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

}  // namespace

HttpReply ErrorReply(const absl::Status& status) {
  // The message may quote a request that was not UTF-8.
  google::protobuf::StringValue message;
  message.set_value(
      status.message().substr(0, utf8_range::SpanStructurallyValid(status.message())));
  std::string quoted;
  if (!json::MessageToJsonString(message, &quoted).ok()) quoted = "\"\"";
  HttpReply reply = {.status = HttpStatusOf(status.code()),
                     .body = absl::StrCat(R"({"code":")", absl::StatusCodeToString(status.code()),
                                          R"(","message":)", quoted, "}")};
  if (absl::IsUnauthenticated(status)) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  return reply;
}

HttpReply JsonReply(const google::protobuf::Message& message) {
  HttpReply reply;
  const absl::Status written = json::MessageToJsonString(
      message, &reply.body, {.always_print_fields_with_no_presence = true});
  return written.ok() ? std::move(reply) : ErrorReply(written);
}

absl::Status ParseJson(std::string_view body, google::protobuf::Message& message) {
  if (absl::StripAsciiWhitespace(body).empty()) return absl::OkStatus();
  absl::Status read = json::JsonStringToMessage(body, &message);
  if (read.ok()) return read;
  return absl::InvalidArgumentError(
      absl::StrCat("the body is not a ", message.GetTypeName(), " in JSON: ", read.message()));
}

}  // namespace outfeed
