// How runs stand, for the list of them.

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "server/query/latest_points.h"
#include "server/query/queries.h"
#include "server/query/scalars.h"
#include "server/series/kinds/kinds.h"

namespace outfeed {
namespace {

constexpr int kMaxRuns = 1000;
constexpr int kMaxNames = 100;
constexpr size_t kMaxEpochs = 100'000;
// Among many live runs some are always being sealed, so starting the whole call again might never
// end.
constexpr int kTriesPerRun = 5;

using StepsByEpoch = std::map<int64_t, Interval>;

template <typename Kind>
absl::StatusOr<Extent> TrainingExtent(const Scope& scope, const std::vector<Series<Kind>>& all) {
  Extent total;
  for (const Series<Kind>& series : all) {
    if (IsSystemName(series.name)) continue;
    OUTFEED_ASSIGN_OR_RETURN(const Extent extent, scope.ExtentOf(series));
    total.Add(extent);
  }
  return total;
}

// Returns the extent of the scalars.
absl::StatusOr<Extent> AddScalars(const Scope& scope, const v1::GetOverviewsRequest& request,
                                  v1::Overview& overview) {
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars, ReadScalars(scope, NameFilter()));
  const absl::flat_hash_set<std::string_view> named(request.names().begin(), request.names().end());
  overview.set_series_count(scalars.series.size());
  uint32_t seen = 0;
  for (const Series<ScalarKind>& series : scalars.series) {
    const bool early = !IsSystemName(series.name) && seen++ < request.first_names();
    if (!early && !named.contains(series.name)) continue;
    OUTFEED_ASSIGN_OR_RETURN(const auto value, LatestValue(scope, GroupByRank(series)));
    if (!value.has_value()) continue;
    v1::LatestValue& latest = *overview.add_latest_values();
    latest.set_name(series.name);
    latest.set_value(*value);
  }
  return TrainingExtent(scope, scalars.series);
}

absl::StatusOr<v1::Overview> OverviewOf(const QueryParts& parts, const Call& call,
                                        const v1::GetOverviewsRequest& request,
                                        const std::string& run) {
  OUTFEED_RETURN_IF_ERROR(call.CheckLive());
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope, Scope::Open(parts, call, run));
  v1::Overview overview;
  overview.set_run(run);
  OUTFEED_ASSIGN_OR_RETURN(Extent extent, AddScalars(scope, request, overview));
  OUTFEED_RETURN_IF_ERROR(ForEachKind([&]<typename Kind>(Kind) -> absl::Status {
    if (extent.count > 0 || Kind::kTag == ScalarKind::kTag) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const auto all, ReadSnapshot<Kind>(parts.blobs, scope.run(), {}));
    OUTFEED_ASSIGN_OR_RETURN(extent, TrainingExtent(scope, all.series));
    return absl::OkStatus();
  }));
  if (extent.count == 0) return overview;
  v1::Progress& progress = *overview.mutable_progress();
  progress.set_first_step(extent.step.low);
  progress.set_last_step(extent.step.high);
  progress.set_first_time_ms(extent.time_ms.low);
  progress.set_last_time_ms(extent.time_ms.high);
  if (extent.epoch.high != kNoEpoch) progress.set_last_epoch(extent.epoch.high);
  return overview;
}

// Null if no series has an epoch.
absl::StatusOr<const Series<ScalarKind>*> LongestWithEpochs(const Scope& scope,
                                                            const Scalars& scalars) {
  const Series<ScalarKind>* longest = nullptr;
  uint64_t most = 0;
  for (const Series<ScalarKind>& series : scalars.series) {
    OUTFEED_ASSIGN_OR_RETURN(const Extent extent, scope.ExtentOf(series));
    if (extent.count <= most || extent.epoch.high == kNoEpoch) continue;
    longest = &series;
    most = extent.count;
  }
  return longest;
}

// Opens only the chunks in which the epoch changes.
absl::Status AddEpochs(const Scope& scope, const RecordStream<ScalarKind>& stream,
                       StepsByEpoch& epochs) {
  const auto check_size = [&] {
    if (epochs.size() <= kMaxEpochs) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrFormat("the run %s has more than %d epochs; look at it by step",
                        Quoted(scope.run().name), kMaxEpochs));
  };
  Box window = scope.WindowOf(stream);
  window.epoch = window.epoch.Intersection({0, Interval::kMax});
  const auto take = [&](const Piece& piece) -> absl::StatusOr<bool> {
    OUTFEED_RETURN_IF_ERROR(check_size());
    const Extent& extent = piece.extent;
    if (!window.Contains(extent) || extent.epoch.low != extent.epoch.high) return false;
    epochs[extent.epoch.low].Add(extent.step);
    return true;
  };
  OUTFEED_RETURN_IF_ERROR(scope.Reader(stream).Walk(window, take, [&](const Point& point) {
    epochs[point.epoch].Add({point.step, point.step});
  }));
  return check_size();
}

}  // namespace

absl::Status GetOverviews(const QueryParts& parts, const Call& call,
                          const v1::GetOverviewsRequest& request,
                          v1::GetOverviewsResponse& response) {
  if (request.runs_size() > kMaxRuns || request.names_size() > kMaxNames ||
      request.first_names() > kMaxNames) {
    return absl::InvalidArgumentError(
        absl::StrFormat("one call takes at most %d runs, %d names and %d first names; make several",
                        kMaxRuns, kMaxNames, kMaxNames));
  }
  for (const std::string& run : request.runs()) {
    absl::StatusOr<v1::Overview> overview = absl::AbortedError("");
    for (int tries = 0; tries < kTriesPerRun && absl::IsAborted(overview.status()); ++tries) {
      overview = OverviewOf(parts, call, request, run);
    }
    if (absl::IsNotFound(overview.status())) continue;
    OUTFEED_RETURN_IF_ERROR(overview.status());
    *response.add_overviews() = *std::move(overview);
  }
  return absl::OkStatus();
}

absl::Status ListEpochs(const QueryParts& parts, const Call& call,
                        const v1::ListEpochsRequest& request, v1::ListEpochsResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope, Scope::Open(parts, call, request.run()));
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars,
                           ReadScalars(scope, NameFilter(), DerivedValues::kLeftZero));
  OUTFEED_ASSIGN_OR_RETURN(const auto* series, LongestWithEpochs(scope, scalars));
  if (series == nullptr) return absl::OkStatus();
  StepsByEpoch epochs;
  for (const RecordStream<ScalarKind>& stream : series->streams) {
    OUTFEED_RETURN_IF_ERROR(AddEpochs(scope, stream, epochs));
  }
  for (const auto& [epoch, steps] : epochs) {
    response.add_epochs(epoch);
    response.add_first_steps(steps.low);
    response.add_last_steps(steps.high);
  }
  return absl::OkStatus();
}

}  // namespace outfeed
