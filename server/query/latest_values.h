#ifndef OUTFEED_SERVER_QUERY_LATEST_VALUES_H_
#define OUTFEED_SERVER_QUERY_LATEST_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/query/scope.h"

namespace outfeed {

struct LatestValues {
  struct Value {
    std::string name;
    // The count-weighted mean of each rank's last point.
    double value = 0;
    // The highest step and the latest time of those points.
    int64_t step = 0;
    int64_t time_ms = 0;
  };

  // In the order in which the names were first logged.
  std::vector<Value> values;
  // Series that were not read, for the limit.
  size_t omitted = 0;
};

// Of at most `limit` of the scalar series that `filter` accepts.
absl::StatusOr<LatestValues> ReadLatestValues(const Scope& scope, const NameFilter& filter,
                                              size_t limit);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_LATEST_VALUES_H_
