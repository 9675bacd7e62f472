// The log buffer.

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "formats/text/words.h"
#include "server/query/latest_points.h"
#include "server/query/positions.h"
#include "server/query/queries.h"
#include "server/query/scalars.h"
#include "server/series/manifest.h"

namespace outfeed {
namespace {

v1::AverageRule RuleFor(const std::string& name, const v1::GetAverageRequest& request) {
  const auto given = request.rules().find(name);
  if (given != request.rules().end() && given->second != v1::AVERAGE_RULE_UNSPECIFIED) {
    return given->second;
  }
  if (HasWord(name, "time") || HasWord(name, "times")) return v1::AVERAGE_RULE_LAST;
  const bool is_image = HasWord(name, "image") || HasWord(name, "images");
  return is_image ? v1::AVERAGE_RULE_SKIP : v1::AVERAGE_RULE_MEAN;
}

absl::Status TakeMean(const Scope& scope, const Series<ScalarKind>& series, uint64_t last,
                      v1::Average& average) {
  Cell<ScalarStats> total;
  for (const auto& [rank, streams] : GroupByRank(series)) {
    uint64_t most = 0;
    for (const auto* stream : streams) most += stream->extent.count;
    if (last != 0 && last < most) {
      OUTFEED_RETURN_IF_ERROR(VisitLatest(
          scope, streams, last, [&](const WriterInfo&, const Point& p) { total.AddRecord(p); }));
      continue;
    }
    for (const auto* stream : streams) {
      OUTFEED_RETURN_IF_ERROR(scope.Reader(*stream).AddTotal(scope.WindowOf(*stream), total));
    }
  }
  average.set_value(total.stats.Mean());
  average.set_points(total.extent.count);
  return absl::OkStatus();
}

absl::Status TakeLast(const Scope& scope, const Series<ScalarKind>& series, v1::Average& average) {
  average.set_value(-std::numeric_limits<double>::infinity());
  for (const auto& [rank, streams] : GroupByRank(series)) {
    OUTFEED_RETURN_IF_ERROR(VisitLatest(scope, streams, 1, [&](const WriterInfo&, const Point& p) {
      if (std::isnan(p.value) || p.value > average.value()) average.set_value(p.value);
      average.set_points(average.points() + 1);
    }));
  }
  return absl::OkStatus();
}

absl::Status LeaveOutCleared(Scope& scope) {
  OUTFEED_ASSIGN_OR_RETURN(const auto bytes,
                           scope.store().Get(RunPartition(scope.run().id), Key(kClearedTag)));
  if (!bytes.has_value()) return absl::OkStatus();
  std::optional<Positions> cleared = DecodePositions(scope.run(), *bytes);
  // It may name a shard that is newer than this query's view of the run.
  if (!cleared.has_value()) return absl::AbortedError("where the buffer was cleared is unreadable");
  scope.TakeOnlyAfter(*std::move(cleared));
  return absl::OkStatus();
}

}  // namespace

absl::Status GetAverage(const QueryParts& parts, const Call& call,
                        const v1::GetAverageRequest& request, v1::GetAverageResponse& response) {
  for (const auto& [name, rule] : request.rules()) {
    if (v1::AverageRule_IsValid(rule)) continue;
    return absl::InvalidArgumentError(absl::StrCat("unknown rule ", rule, " for ", Quoted(name)));
  }
  OUTFEED_ASSIGN_OR_RETURN(Scope scope,
                           Scope::Open(parts, call, request.run(), request.selection()));
  if (!request.include_cleared()) OUTFEED_RETURN_IF_ERROR(LeaveOutCleared(scope));
  const NameFilter filter = {
      [&](std::string_view name) { return request.include_system() || !IsSystemName(name); }};
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars, ReadScalars(scope, filter));
  for (const Series<ScalarKind>& series : scalars.series) {
    v1::Average average;
    average.set_name(series.name);
    average.set_rule(RuleFor(series.name, request));
    OUTFEED_RETURN_IF_ERROR(average.rule() == v1::AVERAGE_RULE_MEAN
                                ? TakeMean(scope, series, request.last(), average)
                                : TakeLast(scope, series, average));
    if (average.points() == 0) continue;
    if (average.rule() == v1::AVERAGE_RULE_SKIP) {
      response.add_skipped_names(series.name);
    } else {
      *response.add_averages() = std::move(average);
    }
  }
  return absl::OkStatus();
}

absl::Status ClearAverage(const QueryParts& parts, const Call& call,
                          const v1::ClearAverageRequest& request, v1::ClearAverageResponse&) {
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(const Scope scope, Scope::Open(parts, call, request.run()));
    const std::string partition = RunPartition(scope.run().id);
    OUTFEED_ASSIGN_OR_RETURN(const auto before, scope.store().Get(partition, Key(kClearedTag)));
    // Other runs of the name keep their places.
    Positions cleared = DecodePositions(scope.run(), before.value_or("")).value_or(Positions());
    for (const auto& [shard, slots] : scope.run().shards) {
      OUTFEED_ASSIGN_OR_RETURN(
          const Watermarks durable,
          ReadDurable(scope.store(), ShardId{scope.run().id, shard}.partition()));
      for (size_t slot = 0; slot < slots.size(); ++slot) {
        if (slots[slot] != RunView::kElsewhere) cleared[shard][slot] = durable[slot];
      }
    }
    OUTFEED_ASSIGN_OR_RETURN(const bool set,
                             scope.store().CompareAndSet(partition, Key(kClearedTag), before,
                                                         EncodePositions(scope.run(), cleared)));
    if (set) return absl::OkStatus();
  }
}

}  // namespace outfeed
