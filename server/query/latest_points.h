#ifndef OUTFEED_SERVER_QUERY_LATEST_POINTS_H_
#define OUTFEED_SERVER_QUERY_LATEST_POINTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/query/scope.h"

namespace outfeed {

using StreamsByRank = std::map<uint32_t, std::vector<const RecordStream<ScalarKind>*>>;

StreamsByRank GroupByRank(const Series<ScalarKind>& series);

// Visits the last `count` chosen points of one rank's streams, latest first. Logging order goes by
// attempt; by time among the writers of one attempt, and between those and side jobs.
absl::Status VisitLatest(const Scope& scope,
                         std::span<const RecordStream<ScalarKind>* const> streams, uint64_t count,
                         absl::FunctionRef<void(const WriterInfo&, const Point&)> visit);

// Chart.latest_value of query.proto.
absl::StatusOr<std::optional<double>> LatestValue(const Scope& scope, const StreamsByRank& ranks);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_LATEST_POINTS_H_
