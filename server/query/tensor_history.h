#ifndef OUTFEED_SERVER_QUERY_TENSOR_HISTORY_H_
#define OUTFEED_SERVER_QUERY_TENSOR_HISTORY_H_

#include "absl/status/status.h"
#include "outfeed/v1/transfer.pb.h"
#include "server/query/scope.h"

namespace outfeed {

// The method of transfer.proto. It behaves as those of queries.h do.
absl::Status GetTensorHistory(const QueryParts& parts, const Call& call,
                              const v1::GetTensorHistoryRequest& request,
                              v1::GetTensorHistoryResponse& response);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_TENSOR_HISTORY_H_
