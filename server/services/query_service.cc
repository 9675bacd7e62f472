#include <algorithm>

#include "absl/time/clock.h"
#include "server/query/queries.h"
#include "server/services/method_table.h"
#include "server/services/services.h"

namespace outfeed {
namespace {

constexpr absl::Duration kMaxWait = absl::Seconds(30);
constexpr absl::Duration kShortestPause = absl::Milliseconds(10);
constexpr absl::Duration kLongestPause = absl::Milliseconds(200);

// It looks again rather than being told, since the points may arrive at another server.
absl::Status WaitingTail(const ServiceParts& parts, const Call& call, const v1::TailRequest& given,
                         v1::TailResponse& response) {
  v1::TailRequest request = given;
  const absl::Time deadline =
      absl::Now() + std::min(absl::Milliseconds(request.wait_ms()), kMaxWait);
  const auto look = [&] {
    return RetryIfAborted(call, response, [&] { return Tail(parts, call, request, response); });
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
    if (parts.closing || parts.tail_pool.has_backlog()) break;
  }
  return absl::OkStatus();
}

}  // namespace

void AddQueryMethods(const ServiceParts& parts, MethodTable& table) {
  table.Add(parts.read_pool, parts, ListSeries).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetHistory).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetAverage).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, ClearAverage).OnRuns(Role::kWrite);
  table.Add(parts.read_pool, parts, GetCharts).OnRuns(Role::kRead, {"runs"});
  table.Add(parts.read_pool, parts, GetTensorStats).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetTensorCharts).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetCtcExamples).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetOverviews).OnRuns(Role::kRead, {"runs"});
  table.Add(parts.read_pool, parts, ListEpochs).OnRuns(Role::kRead);
  table.Add(parts.tail_pool, parts, WaitingTail).OnRuns(Role::kRead);
}

}  // namespace outfeed
