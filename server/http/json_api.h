#ifndef OUTFEED_SERVER_HTTP_JSON_API_H_
#define OUTFEED_SERVER_HTTP_JSON_API_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/api/method_table.h"

namespace outfeed {

struct JsonReply {
  int http_status = 200;
  std::string body;
};

// {"code": "NOT_FOUND", "message": "..."}, with the HTTP status that goes with the code.
JsonReply ErrorReply(const absl::Status& status);

// Calls the unary method `name` on its pool, in protobuf's JSON mapping, and waits for it. The
// call is cancelled once `caller_gone` says so.
JsonReply CallWithJson(const MethodTable& methods, std::string_view name, std::string_view body,
                       absl::FunctionRef<bool()> caller_gone);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_HTTP_JSON_API_H_
