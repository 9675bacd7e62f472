#ifndef OUTFEED_SERVER_QUERY_POINT_COLUMNS_H_
#define OUTFEED_SERVER_QUERY_POINT_COLUMNS_H_

#include <algorithm>

#include "outfeed/v1/query.pb.h"
#include "server/runs/run_view.h"
#include "server/series/kinds/scalar_kind.h"

namespace outfeed {

inline void ListAttempts(const RunView& run, v1::Points& points) {
  for (const AttemptInfo& attempt : run.attempts) points.add_attempt_ids(attempt.id);
  points.add_attempt_ids("");
}

// After ListAttempts.
inline void Append(const WriterInfo& writer, const Point& point, v1::Points& points) {
  points.add_steps(point.step);
  points.add_values(point.value);
  points.add_counts(point.count);
  points.add_ranks(writer.rank);
  points.add_epochs(point.epoch);
  points.add_times_ms(point.time_ms);
  points.add_attempt_indexes(std::min<size_t>(writer.attempt, points.attempt_ids_size() - 1));
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_POINT_COLUMNS_H_
