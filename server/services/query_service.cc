#include <algorithm>
#include <string_view>

#include "absl/time/clock.h"
#include "server/services/retry.h"
#include "server/query/overview.h"
#include "server/query/queries.h"
#include "server/services/services.h"

namespace outfeed {
namespace {

constexpr absl::Duration kMaxWait = absl::Seconds(30);
constexpr absl::Duration kShortestPause = absl::Milliseconds(10);
constexpr absl::Duration kLongestPause = absl::Milliseconds(200);

template <typename Request, typename Response>
Method& Add(std::string_view name,
            absl::Status (*query)(const QueryParts&, const Call&, const Request&, Response&),
            const QueryParts& parts, WorkPool& pool, MethodTable& table) {
  return table.AddUnary<Request, Response>(
      name, pool, [query, parts](const Call& call, const Request& request, Response& response) {
        return RetryIfAborted(response, [&] { return query(parts, call, request, response); });
      });
}

// It looks again rather than being told, since the points may arrive at another server.
absl::Status WaitingTail(const QueryParts& parts, const Call& call, v1::TailRequest request,
                         v1::TailResponse& response, absl::FunctionRef<bool()> must_yield) {
  const absl::Time deadline =
      absl::Now() + std::min(absl::Milliseconds(request.wait_ms()), kMaxWait);
  const auto look = [&] {
    return RetryIfAborted(response, [&] { return Tail(parts, call, request, response); });
  };
  OUTFEED_RETURN_IF_ERROR(look());
  const bool was_running = response.running();
  for (absl::Duration pause = kShortestPause;
       response.name_indexes().empty() && !response.more() && response.running() == was_running &&
       absl::Now() < deadline;
       pause = std::min(2 * pause, kLongestPause)) {
    absl::SleepFor(std::min(pause, deadline - absl::Now()));
    OUTFEED_RETURN_IF_ERROR(call.CheckLive());
    request.set_cursor(response.cursor());
    OUTFEED_RETURN_IF_ERROR(look());
    if (must_yield()) break;
  }
  return absl::OkStatus();
}

}  // namespace

void AddQueryMethods(const QueryParts& parts, WorkPool& pool, WorkPool& tail_pool,
                     const std::atomic<bool>& closing, MethodTable& table) {
  Add("ListSeries", ListSeries, parts, pool, table).OnRuns(Role::kRead);
  Add("GetHistory", GetHistory, parts, pool, table).OnRuns(Role::kRead);
  Add("GetAverage", GetAverage, parts, pool, table).OnRuns(Role::kRead);
  Add("ClearAverage", ClearAverage, parts, pool, table).OnRuns(Role::kWrite);
  Add("GetCharts", GetCharts, parts, pool, table).OnRuns(Role::kRead, {"runs"});
  Add("GetTensorStats", GetTensorStats, parts, pool, table).OnRuns(Role::kRead);
  Add("GetTensorCharts", GetTensorCharts, parts, pool, table).OnRuns(Role::kRead);
  Add("GetCtcExamples", GetCtcExamples, parts, pool, table).OnRuns(Role::kRead);
  Add("GetOverviews", GetOverviews, parts, pool, table).OnRuns(Role::kRead, {"runs"});
  Add("ListEpochs", ListEpochs, parts, pool, table).OnRuns(Role::kRead);
  table
      .AddUnary<v1::TailRequest, v1::TailResponse>(
          "Tail", tail_pool,
          [parts, &tail_pool, &closing](const Call& call, const auto& request, auto& response) {
            return WaitingTail(parts, call, request, response,
                               [&] { return closing || tail_pool.has_backlog(); });
          })
      .OnRuns(Role::kRead);
}

}  // namespace outfeed
