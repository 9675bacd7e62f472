// Scalar series in buckets.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "server/query/buckets.h"
#include "server/query/latest_points.h"
#include "server/query/queries.h"
#include "server/query/scalars.h"

namespace outfeed {
namespace {

constexpr uint32_t kDefaultBuckets = 1000;
constexpr uint32_t kMaxBuckets = 10'000;
constexpr uint64_t kMaxBucketsInAll = 1'000'000;

absl::Status CheckSize(double charts, uint32_t buckets) {
  if (buckets <= kMaxBuckets && charts * buckets <= kMaxBucketsInAll) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "%.0f charts of %d buckets are past the limit of %d buckets in a chart and %d in a call",
      charts, buckets, kMaxBuckets, kMaxBucketsInAll));
}

absl::Status Draw(const Scope& scope, std::span<const RecordStream<ScalarKind>* const> streams,
                  const Buckets& buckets, v1::Chart& chart) {
  std::vector<Cell<ScalarStats>> cells(buckets.size());
  for (const auto* stream : streams) {
    OUTFEED_RETURN_IF_ERROR(FillBuckets(scope, *stream, buckets, cells));
  }
  for (const auto& [extent, stats] : cells) {
    if (extent.count == 0) continue;
    chart.add_first_steps(extent.step.low);
    chart.add_last_steps(extent.step.high);
    chart.add_mins(stats.min());
    chart.add_maxes(stats.max());
    chart.add_means(stats.FiniteMean());
    chart.add_counts(extent.count);
    chart.add_nan_counts(stats.nan_count());
    chart.add_inf_counts(stats.inf_count());
    chart.add_first_times_ms(extent.time_ms.low);
    chart.add_last_times_ms(extent.time_ms.high);
    chart.add_epochs(extent.epoch.high);
  }
  return absl::OkStatus();
}

absl::Status AddLandmarks(const Scope& scope,
                          std::span<const RecordStream<ScalarKind>* const> streams,
                          v1::Chart& chart) {
  StreamsByRank ranks;
  std::map<size_t, Interval> restarts;
  for (const auto* stream : streams) {
    const WriterInfo& writer = *stream->writer;
    ranks[writer.rank].push_back(stream);
    const bool restarted = writer.attempt != 0 && writer.attempt != WriterInfo::kNoAttempt;
    if (restarted && stream->extent.count > 0) restarts[writer.attempt].Add(stream->extent.step);
  }
  for (const auto& [attempt, steps] : restarts) {
    v1::Restart& restart = *chart.add_restarts();
    restart.set_attempt_id(scope.run().attempts[attempt].id);
    restart.set_step(steps.low);
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::optional<double> latest, LatestValue(scope, ranks));
  if (latest.has_value()) chart.set_latest_value(*latest);
  return absl::OkStatus();
}

absl::Status AddCharts(const Scope& scope, const Series<ScalarKind>& series, const std::string& run,
                       const v1::GetChartsRequest& request, uint32_t most,
                       v1::GetChartsResponse& response) {
  const bool split_by_rank = request.split_by_rank();
  OUTFEED_ASSIGN_OR_RETURN(const Extent extent, scope.ExtentOf(series));
  const Buckets buckets(extent.count > 0 ? extent.step : Interval{0, 0}, most);
  StreamsByRank groups;
  if (split_by_rank) {
    groups = GroupByRank(series);
    OUTFEED_RETURN_IF_ERROR(CheckSize(response.charts_size() + groups.size(), most));
  } else {
    auto& all = groups[0];
    for (const auto& stream : series.streams) all.push_back(&stream);
  }
  for (const auto& [rank, streams] : groups) {
    v1::Chart chart;
    chart.set_run(run);
    chart.set_name(series.name);
    if (split_by_rank) chart.set_rank(rank);
    OUTFEED_RETURN_IF_ERROR(Draw(scope, streams, buckets, chart));
    if (request.include_landmarks()) OUTFEED_RETURN_IF_ERROR(AddLandmarks(scope, streams, chart));
    if (!split_by_rank || !chart.counts().empty()) *response.add_charts() = std::move(chart);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status GetCharts(const QueryParts& parts, const Call& call,
                       const v1::GetChartsRequest& request, v1::GetChartsResponse& response) {
  const uint32_t most = request.buckets() == 0 ? kDefaultBuckets : request.buckets();
  OUTFEED_RETURN_IF_ERROR(
      CheckSize(static_cast<double>(request.runs_size()) * request.names_size(), most));
  const NameFilter filter = NameFilter::Only({request.names().begin(), request.names().end()});
  for (const std::string& run : request.runs()) {
    OUTFEED_ASSIGN_OR_RETURN(const Scope scope, Scope::Open(parts, call, run, request.selection()));
    OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars, ReadScalars(scope, filter));
    absl::flat_hash_map<std::string_view, const Series<ScalarKind>*> by_name;
    for (const auto& series : scalars.series) by_name[series.name] = &series;
    for (const std::string& name : request.names()) {
      if (!by_name.contains(name)) continue;
      OUTFEED_RETURN_IF_ERROR(AddCharts(scope, *by_name[name], run, request, most, response));
    }
  }
  return absl::OkStatus();
}

}  // namespace outfeed
