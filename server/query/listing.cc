// What a run holds.

#include <algorithm>
#include <utility>
#include <vector>

#include "server/query/queries.h"
#include "server/query/scalars.h"
#include "server/series/kinds/kinds.h"

namespace outfeed {
namespace {

template <typename Kind>
absl::Status Describe(const Scope& scope, const std::vector<Series<Kind>>& all,
                      v1::ListSeriesResponse& response) {
  for (const Series<Kind>& series : all) {
    OUTFEED_ASSIGN_OR_RETURN(const Extent extent, scope.ExtentOf(series));
    v1::Series& described = *response.add_series();
    described.set_name(series.name);
    described.set_kind(Kind::kSeriesKind);
    described.set_count(extent.count);
    if (extent.count == 0) continue;
    described.set_first_step(extent.step.low);
    described.set_last_step(extent.step.high);
  }
  return absl::OkStatus();
}

// Returns the batches that were counted.
template <typename Kind>
absl::StatusOr<Positions> CountSuperseded(const Scope& scope, uint64_t& count) {
  // With one attempt nothing is superseded, and no name need be read.
  const NameFilter filter = scope.run().attempts.size() > 1 ? NameFilter() : NameFilter::Only({});
  OUTFEED_ASSIGN_OR_RETURN(auto snapshot,
                           ReadSnapshot<Kind>(scope.parts().blobs, scope.run(), filter));
  for (Series<Kind>& series : snapshot.series) {
    std::erase_if(series.streams, [](const RecordStream<Kind>& stream) {
      return stream.writer->attempt == WriterInfo::kNoAttempt;
    });
    OUTFEED_ASSIGN_OR_RETURN(const Extent visible, scope.ExtentOf(series));
    for (const RecordStream<Kind>& stream : series.streams) count += stream.extent.count;
    count -= visible.count;
  }
  return std::move(snapshot.reached);
}

}  // namespace

absl::Status ListSeries(const QueryParts& parts, const Call& call,
                        const v1::ListSeriesRequest& request, v1::ListSeriesResponse& response) {
  OUTFEED_RETURN_IF_ERROR(CheckPattern(request.name_pattern()));
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope,
                           Scope::Open(parts, call, request.run(), request.selection()));
  const NameFilter filter = NameFilter::Matching(request.name_pattern());
  if (request.kind() > v1::SERIES_KIND_SCALAR && v1::SeriesKind_IsValid(request.kind())) {
    return ForEachKind([&]<typename Kind>(Kind) -> absl::Status {
      if (Kind::kSeriesKind != request.kind()) return absl::OkStatus();
      OUTFEED_ASSIGN_OR_RETURN(const auto all,
                               ReadSnapshot<Kind>(parts.blobs, scope.run(), filter));
      return Describe(scope, all.series, response);
    });
  }
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars,
                           ReadScalars(scope, filter, DerivedValues::kLeftZero));
  OUTFEED_RETURN_IF_ERROR(Describe(scope, scalars.series, response));
  for (v1::Series& series : *response.mutable_series()) {
    const auto found = scalars.ctc_evaluations.find(series.name());
    if (found != scalars.ctc_evaluations.end()) series.set_ctc_evaluation(found->second);
  }
  return absl::OkStatus();
}

absl::StatusOr<RunCounts> CountRun(const Scope& scope) {
  RunCounts counts;
  Positions reached;
  OUTFEED_RETURN_IF_ERROR(ForEachKind([&]<typename Kind>(Kind) -> absl::Status {
    OUTFEED_ASSIGN_OR_RETURN(reached, CountSuperseded<Kind>(scope, counts.superseded));
    return absl::OkStatus();
  }));
  OUTFEED_ASSIGN_OR_RETURN(const bool any_waiting, AnyWaiting(scope.store(), scope.run()));
  if (!any_waiting) return counts;
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<Part> parts,
                           ReadParts(scope.store(), scope.run(), reached, std::nullopt));
  counts.pending_evaluations = std::ranges::count_if(parts, &Part::pending);
  return counts;
}

}  // namespace outfeed
