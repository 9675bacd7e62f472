// Tensor summaries, merged and over time.

#include <vector>

#include "absl/strings/str_format.h"
#include "proto/tensor_conversion.h"
#include "server/query/buckets.h"
#include "server/query/queries.h"
#include "server/series/kinds/tensor_kind.h"

namespace outfeed {
namespace {

constexpr uint32_t kDefaultTensorBuckets = 100;
constexpr uint32_t kMaxTensorBuckets = 10'000;
constexpr uint64_t kMaxTensorBucketsInAll = 500'000;
constexpr uint64_t kMaxHistogramsInAll = 5000;

template <typename Stats>
absl::Status Draw(const Scope& scope, const Series<TensorKind>& series, const Buckets& buckets,
                  v1::TensorChart& chart) {
  std::vector<Cell<Stats>> cells(buckets.size());
  for (const RecordStream<TensorKind>& stream : series.streams) {
    OUTFEED_RETURN_IF_ERROR(FillBuckets(scope, stream, buckets, cells));
  }
  chart.set_name(series.name);
  for (const auto& [extent, stats] : cells) {
    if (extent.count == 0) continue;
    v1::TensorBucket& bucket = *chart.add_buckets();
    bucket.set_first_step(extent.step.low);
    bucket.set_last_step(extent.step.high);
    bucket.set_records(extent.count);
    ToProto(stats.summary, *bucket.mutable_summary());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status GetTensorStats(const QueryParts& parts, const Call& call,
                            const v1::GetTensorStatsRequest& request,
                            v1::GetTensorStatsResponse& response) {
  OUTFEED_RETURN_IF_ERROR(CheckPattern(request.name_pattern()));
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope,
                           Scope::Open(parts, call, request.run(), request.selection()));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot,
                           ReadSnapshot<TensorKind>(parts.blobs, scope.run(),
                                                    NameFilter::Matching(request.name_pattern())));
  const Detail detail = request.include_histograms() ? Detail::kAll : Detail::kWithoutHistograms;
  for (const Series<TensorKind>& series : snapshot.series) {
    Cell<TensorTotal> total;
    for (const RecordStream<TensorKind>& stream : series.streams) {
      OUTFEED_RETURN_IF_ERROR(scope.Reader(stream, detail).AddTotal(scope.WindowOf(stream), total));
    }
    if (total.extent.count == 0) continue;
    if (!request.include_histograms()) total.stats.summary.histogram = {};
    const TensorForm& form = total.stats.form;
    v1::TensorStats& stats = *response.add_tensors();
    stats.set_name(series.name);
    stats.set_dtype(static_cast<v1::DType>(form.dtype));
    stats.mutable_shape()->Add(form.shape.begin(), form.shape.end());
    stats.set_role(static_cast<v1::TensorRole>(form.role));
    ToProto(total.stats.summary, *stats.mutable_summary());
    stats.set_records(total.extent.count);
    stats.set_first_step(total.extent.step.low);
    stats.set_last_step(total.extent.step.high);
  }
  return absl::OkStatus();
}

absl::Status GetTensorCharts(const QueryParts& parts, const Call& call,
                             const v1::GetTensorChartsRequest& request,
                             v1::GetTensorChartsResponse& response) {
  OUTFEED_RETURN_IF_ERROR(CheckPattern(request.name_pattern()));
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope,
                           Scope::Open(parts, call, request.run(), request.selection()));
  const NameFilter filter =
      request.names().empty() ? NameFilter::Matching(request.name_pattern())
                              : NameFilter::Only({request.names().begin(), request.names().end()});
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot,
                           ReadSnapshot<TensorKind>(parts.blobs, scope.run(), filter));
  const uint32_t most = request.buckets() == 0 ? kDefaultTensorBuckets : request.buckets();
  const uint64_t limit =
      request.include_histograms() ? kMaxHistogramsInAll : kMaxTensorBucketsInAll;
  if (most > kMaxTensorBuckets || snapshot.series.size() * most > limit) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%d charts of %d buckets are past the limit of %d buckets in a chart and %d in this call; "
        "ask for fewer tensors or buckets",
        snapshot.series.size(), most, kMaxTensorBuckets, limit));
  }

  Extent all;
  std::vector<const Series<TensorKind>*> chosen;
  for (const Series<TensorKind>& series : snapshot.series) {
    OUTFEED_ASSIGN_OR_RETURN(const Extent extent, scope.ExtentOf(series));
    if (extent.count > 0) chosen.push_back(&series);
    all.Add(extent);
  }
  if (chosen.empty()) return absl::OkStatus();
  const Buckets buckets(all.step, most);
  const auto draw = request.include_histograms() ? Draw<TensorTotal> : Draw<TensorMoments>;
  for (const Series<TensorKind>* series : chosen) {
    OUTFEED_RETURN_IF_ERROR(draw(scope, *series, buckets, *response.add_charts()));
  }
  return absl::OkStatus();
}

}  // namespace outfeed
