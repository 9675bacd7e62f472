// Where a run stands now, for monitoring. Any thread may call these, and they block.

#ifndef OUTFEED_SERVER_QUERY_LATEST_VALUES_H_
#define OUTFEED_SERVER_QUERY_LATEST_VALUES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/query/scope.h"

namespace outfeed {

struct RunProgress {
  // Of the latest attempt, leaving out the series under "system/": the highest step of the series
  // that it has logged most often, and when it last logged any. Absent if it has logged none.
  std::optional<int64_t> step;
  int64_t time_ms = 0;
  // The scalar series that match a pattern: by the first that they match, then as first logged.
  std::vector<std::string> names;
};

absl::StatusOr<RunProgress> ReadProgress(const Scope& scope, std::span<const std::string> patterns);

struct CurrentValue {
  std::string name;
  // As Chart.latest_value, but of the latest attempt that has the series. Side jobs count only if
  // none has.
  double value = 0;
};

absl::StatusOr<std::vector<CurrentValue>> ReadLatestValues(const Scope& scope,
                                                           std::span<const std::string> names);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_LATEST_VALUES_H_
