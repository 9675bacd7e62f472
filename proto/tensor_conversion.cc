#include "proto/tensor_conversion.h"

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using google::protobuf::RepeatedField;

absl::StatusOr<std::vector<HistogramBin>> ReadSide(const RepeatedField<int32_t>& bins,
                                                   const RepeatedField<uint64_t>& counts) {
  if (bins.size() != counts.size()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a side of the histogram has %d bins but %d counts", bins.size(), counts.size()));
  }
  std::vector<HistogramBin> side(bins.size());
  for (int i = 0; i < bins.size(); ++i) side[i] = {bins[i], counts[i]};
  return side;
}

void WriteSide(const std::vector<HistogramBin>& side, RepeatedField<int32_t>& bins,
               RepeatedField<uint64_t>& counts) {
  bins.Reserve(side.size());
  counts.Reserve(side.size());
  for (const HistogramBin& bin : side) {
    bins.AddAlreadyReserved(bin.index);
    counts.AddAlreadyReserved(bin.count);
  }
}

}  // namespace

absl::StatusOr<TensorView> ViewOf(const v1::Tensor& tensor) {
  const std::span<const int64_t> shape(tensor.shape().data(), tensor.shape().size());
  if (tensor.values().empty()) {
    OUTFEED_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(tensor.dtype()));
    return TensorView::Create(dtype, shape, std::as_bytes(std::span(tensor.data())));
  }
  if (!tensor.data().empty()) {
    return absl::InvalidArgumentError("the tensor has both `data` and `values`; give only one");
  }
  if (tensor.dtype() != v1::D_TYPE_UNSPECIFIED && tensor.dtype() != v1::D_TYPE_FLOAT64) {
    return absl::InvalidArgumentError(
        "`values` holds float64 numbers; leave `dtype` out, or send the elements as `data`");
  }
  const std::span<const double> values(tensor.values().data(), tensor.values().size());
  return TensorView::Create(DType::kFloat64, shape, std::as_bytes(values));
}

void ToProto(const TensorView& view, v1::Tensor& tensor) {
  tensor.Clear();
  tensor.set_dtype(static_cast<v1::DType>(view.dtype()));
  tensor.mutable_shape()->Add(view.shape().begin(), view.shape().end());
  tensor.set_data(
      std::string_view(reinterpret_cast<const char*>(view.bytes().data()), view.bytes().size()));
}

absl::StatusOr<RowMask> FromProto(const v1::RowMask& mask) {
  if (mask.flags().empty()) {
    return mask.has_valid_rows() ? RowMask::FirstRows(mask.valid_rows()) : RowMask();
  }
  if (mask.has_valid_rows()) {
    return absl::InvalidArgumentError("the mask has both `valid_rows` and `flags`; give only one");
  }
  return RowMask::FromFlags({mask.flags().begin(), mask.flags().end()});
}

absl::StatusOr<TensorSummary> FromProto(const v1::TensorSummary& message) {
  TensorSummary summary{.count = message.count(),
                        .nan_count = message.nan_count(),
                        .pos_inf_count = message.pos_inf_count(),
                        .neg_inf_count = message.neg_inf_count(),
                        .zero_count = message.zero_count()};
  // A sender with no finite value may have left these out, which reads as zero.
  if (summary.finite_count() != 0) {
    summary.mean = message.mean();
    summary.std = message.std();
    summary.min = message.min();
    summary.max = message.max();
  }
  const v1::Histogram& histogram = message.histogram();
  OUTFEED_ASSIGN_OR_RETURN(summary.histogram.negative,
                           ReadSide(histogram.negative_bins(), histogram.negative_counts()));
  OUTFEED_ASSIGN_OR_RETURN(summary.histogram.positive,
                           ReadSide(histogram.positive_bins(), histogram.positive_counts()));
  OUTFEED_RETURN_IF_ERROR(summary.Validate());
  return summary;
}

void ToProto(const TensorSummary& summary, v1::TensorSummary& message) {
  message.Clear();
  message.set_count(summary.count);
  message.set_nan_count(summary.nan_count);
  message.set_pos_inf_count(summary.pos_inf_count);
  message.set_neg_inf_count(summary.neg_inf_count);
  message.set_zero_count(summary.zero_count);
  message.set_mean(summary.mean);
  message.set_std(summary.std);
  message.set_min(summary.min);
  message.set_max(summary.max);
  if (summary.histogram == Histogram()) return;
  v1::Histogram& histogram = *message.mutable_histogram();
  WriteSide(summary.histogram.negative, *histogram.mutable_negative_bins(),
            *histogram.mutable_negative_counts());
  WriteSide(summary.histogram.positive, *histogram.mutable_positive_bins(),
            *histogram.mutable_positive_counts());
}

}  // namespace outfeed
