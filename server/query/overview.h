// The methods of overview.proto, on the terms of queries.h.

#ifndef OUTFEED_SERVER_QUERY_OVERVIEW_H_
#define OUTFEED_SERVER_QUERY_OVERVIEW_H_

#include "absl/status/status.h"
#include "outfeed/v1/overview.pb.h"
#include "server/query/scope.h"

namespace outfeed {

absl::Status GetOverviews(const QueryParts& parts, const Call& call,
                          const v1::GetOverviewsRequest& request,
                          v1::GetOverviewsResponse& response);

absl::Status ListEpochs(const QueryParts& parts, const Call& call,
                        const v1::ListEpochsRequest& request, v1::ListEpochsResponse& response);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_OVERVIEW_H_
