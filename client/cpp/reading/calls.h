// What most of Client's methods are made of.

#ifndef OUTFEED_CLIENT_CPP_READING_CALLS_H_
#define OUTFEED_CLIENT_CPP_READING_CALLS_H_

#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/reading/client.h"
#include "status/macros.h"

namespace outfeed {

template <typename Request>
Request RequestFor(std::string_view run) {
  Request request;
  request.set_run(run);
  return request;
}

// `method` is a name such as "RunService/GetRun".
template <typename Response>
absl::StatusOr<Response> Ask(const Client& client, std::string_view method,
                             const google::protobuf::MessageLite& request) {
  Response response;
  OUTFEED_RETURN_IF_ERROR(
      client.Call(std::string("/outfeed.v1.").append(method), request, response));
  return response;
}

// Gives only the response's repeated `field`.
template <typename Response, typename Message>
absl::StatusOr<std::vector<Message>> AskForList(
    const Client& client, std::string_view method, const google::protobuf::MessageLite& request,
    google::protobuf::RepeatedPtrField<Message>* (Response::*field)()) {
  OUTFEED_ASSIGN_OR_RETURN(Response response, Ask<Response>(client, method, request));
  auto& list = *(response.*field)();
  return std::vector(std::make_move_iterator(list.begin()), std::make_move_iterator(list.end()));
}

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_READING_CALLS_H_
