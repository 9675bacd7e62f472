#include "server/query/latest_values.h"

#include "server/query/latest_points.h"
#include "server/query/scalars.h"

namespace outfeed {

absl::StatusOr<LatestValues> ReadLatestValues(const Scope& scope, const NameFilter& filter,
                                              size_t limit) {
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars, ReadScalars(scope, filter));
  LatestValues latest;
  for (const Series<ScalarKind>& series : scalars.series) {
    if (latest.values.size() == limit) {
      ++latest.omitted;
      continue;
    }
    Cell<ScalarStats> last;
    for (const auto& [rank, streams] : GroupByRank(series)) {
      OUTFEED_RETURN_IF_ERROR(
          VisitLatest(scope, streams, 1,
                      [&](const WriterInfo&, const Point& point) { last.AddRecord(point); }));
    }
    if (last.extent.count == 0) continue;
    latest.values.push_back(
        {series.name, last.stats.Mean(), last.extent.step.high, last.extent.time_ms.high});
  }
  return latest;
}

}  // namespace outfeed
