#include "server/query/latest_values.h"

#include <algorithm>
#include <map>

#include "formats/text/pattern.h"
#include "server/query/latest_points.h"
#include "server/query/scalars.h"

namespace outfeed {
namespace {

// Ranks that a restart with a smaller world left behind must not linger in the mean.
StreamsByRank LatestStreams(const Series<ScalarKind>& series) {
  size_t attempt = WriterInfo::kNoAttempt;
  for (const auto& stream : series.streams) {
    const size_t own = stream.writer->attempt;
    if (own == WriterInfo::kNoAttempt) continue;
    if (attempt == WriterInfo::kNoAttempt || own > attempt) attempt = own;
  }
  StreamsByRank ranks;
  for (const auto& stream : series.streams) {
    if (stream.writer->attempt == attempt) ranks[stream.writer->rank].push_back(&stream);
  }
  return ranks;
}

}  // namespace

absl::StatusOr<RunProgress> ReadProgress(const Scope& scope,
                                         std::span<const std::string> patterns) {
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars,
                           ReadScalars(scope, NameFilter(), DerivedValues::kLeftZero));
  const std::vector<Pattern> compiled(patterns.begin(), patterns.end());
  std::multimap<size_t, const std::string*> matching;
  Extent all;
  Extent most_logged;
  for (const Series<ScalarKind>& series : scalars.series) {
    const auto pattern = std::ranges::find_if(
        compiled, [&](const Pattern& each) { return each.Matches(series.name); });
    if (pattern != compiled.end()) matching.emplace(pattern - compiled.begin(), &series.name);
    if (IsSystemName(series.name)) continue;
    Extent extent;
    for (const auto& stream : series.streams) {
      const size_t attempt = stream.writer->attempt;
      if (attempt != WriterInfo::kNoAttempt && attempt + 1 == scope.run().attempts.size()) {
        extent.Add(stream.extent);
      }
    }
    all.Add(extent);
    if (extent.count > most_logged.count) most_logged = extent;
  }
  RunProgress progress;
  if (all.count > 0) progress = {most_logged.step.high, all.time_ms.high};
  progress.names.reserve(matching.size());
  for (const auto& [pattern, name] : matching) progress.names.push_back(*name);
  return progress;
}

absl::StatusOr<std::vector<CurrentValue>> ReadLatestValues(const Scope& scope,
                                                           std::span<const std::string> names) {
  const NameFilter filter = NameFilter::Only(std::vector<std::string>(names.begin(), names.end()));
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars, ReadScalars(scope, filter));
  std::vector<CurrentValue> values;
  for (const Series<ScalarKind>& series : scalars.series) {
    OUTFEED_ASSIGN_OR_RETURN(const auto value, LatestValue(scope, LatestStreams(series)));
    if (value.has_value()) values.push_back({series.name, *value});
  }
  return values;
}

}  // namespace outfeed
