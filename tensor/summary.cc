#include "tensor/summary.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "absl/strings/str_format.h"
#include "status/macros.h"
#include "tensor/moments.h"

namespace outfeed {
namespace {

Moments MomentsOf(const TensorSummary& summary) {
  const WideFloat std = summary.std;
  return {.count = summary.finite_count(),
          .anchor = summary.mean,
          .squares = std * std * summary.finite_count()};
}

// The middle of the bin that holds the value of this rank.
double EstimateOfRank(const TensorSummary& summary, uint64_t rank) {
  for (const HistogramBin& bin : std::views::reverse(summary.histogram.negative)) {
    if (rank < bin.count) return -BinMiddle(bin.index);
    rank -= bin.count;
  }
  if (rank < summary.zero_count) return 0;
  rank -= summary.zero_count;
  for (const HistogramBin& bin : summary.histogram.positive) {
    if (rank < bin.count) return BinMiddle(bin.index);
    rank -= bin.count;
  }
  return summary.max;
}

// Checks the bins of one side, and takes their counts from `unaccounted`.
absl::Status ValidateSide(const std::vector<HistogramBin>& side, uint64_t& unaccounted) {
  int32_t lowest = kLowestBin;
  for (const HistogramBin& bin : side) {
    if (bin.index < lowest || bin.index > kHighestBin) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "histogram bin %d is out of place: bins must ascend, and lie from %d to %d", bin.index,
          kLowestBin, kHighestBin));
    }
    if (bin.count == 0) {
      return absl::InvalidArgumentError(
          absl::StrFormat("histogram bin %d is empty; list only occupied bins", bin.index));
    }
    if (bin.count > unaccounted) {
      return absl::InvalidArgumentError(
          "the histogram counts more values than the summary has finite ones other than zero");
    }
    unaccounted -= bin.count;
    lowest = bin.index + 1;
  }
  return absl::OkStatus();
}

}  // namespace

bool TensorSummary::HasHistogram() const {
  return !histogram.negative.empty() || !histogram.positive.empty() || finite_count() == zero_count;
}

void TensorSummary::Merge(const TensorSummary& other) {
  if (HasHistogram() && other.HasHistogram()) {
    histogram.Merge(other.histogram);
  } else {
    histogram = {};
  }
  if (other.finite_count() != 0) {
    Moments moments = MomentsOf(*this);
    moments.Merge(MomentsOf(other));
    min = finite_count() == 0 ? other.min : std::min(min, other.min);
    max = finite_count() == 0 ? other.max : std::max(max, other.max);
    mean = moments.Mean(min, max);
    std = moments.Std();
  }
  count += other.count;
  nan_count += other.nan_count;
  pos_inf_count += other.pos_inf_count;
  neg_inf_count += other.neg_inf_count;
  zero_count += other.zero_count;
}

double TensorSummary::Quantile(double q) const {
  if (finite_count() == 0 || !HasHistogram() || std::isnan(q)) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  const uint64_t last = finite_count() - 1;
  // In doubles, so that the rank is the one that other languages get from the same formula.
  const double rank = std::floor(q * static_cast<double>(last));
  if (q <= 0 || rank < 1) return min;
  if (q >= 1 || rank >= static_cast<double>(last)) return max;
  return std::clamp(EstimateOfRank(*this, static_cast<uint64_t>(rank)), min, max);
}

absl::Status TensorSummary::Validate() const {
  uint64_t unaccounted = count;
  for (const uint64_t part : {nan_count, pos_inf_count, neg_inf_count, zero_count}) {
    if (part > unaccounted) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the summary's count is %d, fewer than its %d NaN, %d +Inf, %d -Inf and %d zeros", count,
          nan_count, pos_inf_count, neg_inf_count, zero_count));
    }
    unaccounted -= part;
  }
  const bool finite =
      std::isfinite(mean) && std::isfinite(std) && std::isfinite(min) && std::isfinite(max);
  if (finite_count() != 0 && (!finite || std < 0 || min > max)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the summary has mean %g, std %g, min %g and max %g, which no finite values have; leave "
        "NaN and infinities out of these, and count them instead",
        mean, std, min, max));
  }
  if (histogram == Histogram()) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(ValidateSide(histogram.negative, unaccounted));
  OUTFEED_RETURN_IF_ERROR(ValidateSide(histogram.positive, unaccounted));
  if (unaccounted != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the histogram leaves out %d finite values; it must count all but the zeros, or be empty",
        unaccounted));
  }
  return absl::OkStatus();
}

}  // namespace outfeed
