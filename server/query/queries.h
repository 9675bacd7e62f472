// The methods that read series; their protos are the reference. Any thread may call them. They
// block. ABORTED means that sealing has removed something since the query began; ask again.

#ifndef OUTFEED_SERVER_QUERY_QUERIES_H_
#define OUTFEED_SERVER_QUERY_QUERIES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "outfeed/v1/overview.pb.h"
#include "outfeed/v1/query.pb.h"
#include "outfeed/v1/transfer.pb.h"
#include "server/query/scope.h"

namespace outfeed {

absl::Status ListSeries(const QueryParts& parts, const Call& call,
                        const v1::ListSeriesRequest& request, v1::ListSeriesResponse& response);

absl::Status GetHistory(const QueryParts& parts, const Call& call,
                        const v1::GetHistoryRequest& request, v1::GetHistoryResponse& response);

absl::Status GetAverage(const QueryParts& parts, const Call& call,
                        const v1::GetAverageRequest& request, v1::GetAverageResponse& response);

absl::Status ClearAverage(const QueryParts& parts, const Call& call,
                          const v1::ClearAverageRequest& request,
                          v1::ClearAverageResponse& response);

absl::Status GetCharts(const QueryParts& parts, const Call& call,
                       const v1::GetChartsRequest& request, v1::GetChartsResponse& response);

absl::Status GetTensorStats(const QueryParts& parts, const Call& call,
                            const v1::GetTensorStatsRequest& request,
                            v1::GetTensorStatsResponse& response);

absl::Status GetTensorCharts(const QueryParts& parts, const Call& call,
                             const v1::GetTensorChartsRequest& request,
                             v1::GetTensorChartsResponse& response);

absl::Status GetCtcExamples(const QueryParts& parts, const Call& call,
                            const v1::GetCtcExamplesRequest& request,
                            v1::GetCtcExamplesResponse& response);

absl::Status GetTensorHistory(const QueryParts& parts, const Call& call,
                              const v1::GetTensorHistoryRequest& request,
                              v1::GetTensorHistoryResponse& response);

absl::Status GetOverviews(const QueryParts& parts, const Call& call,
                          const v1::GetOverviewsRequest& request,
                          v1::GetOverviewsResponse& response);

absl::Status ListEpochs(const QueryParts& parts, const Call& call,
                        const v1::ListEpochsRequest& request, v1::ListEpochsResponse& response);

// Answers at once; the waiting of `wait_ms` is the caller's to do.
absl::Status Tail(const QueryParts& parts, const Call& call, const v1::TailRequest& request,
                  v1::TailResponse& response);

// For GetRun.
struct RunCounts {
  uint64_t superseded = 0;
  uint64_t pending_evaluations = 0;
};
absl::StatusOr<RunCounts> CountRun(const Scope& scope);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_QUERIES_H_
