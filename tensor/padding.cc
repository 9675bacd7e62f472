#include "tensor/padding.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::StatusOr<int64_t> CountRows(const TensorView& batch) {
  if (batch.shape().empty()) {
    return absl::InvalidArgumentError(
        "the tensor is a scalar, so it has no rows to pad or mask; give it a batch dimension");
  }
  return batch.shape().front();
}

}  // namespace

absl::StatusOr<PaddedBatch> PadRows(const TensorView& batch, int64_t rows) {
  OUTFEED_ASSIGN_OR_RETURN(const int64_t real_rows, CountRows(batch));
  if (real_rows > rows) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the batch has %d rows, more than the %d that it is to be padded to", real_rows, rows));
  }
  Tensor padded{.dtype = batch.dtype(), .shape = {batch.shape().begin(), batch.shape().end()}};
  padded.shape.front() = rows;
  OUTFEED_ASSIGN_OR_RETURN(const size_t elements, CountElements(padded.shape));
  if (elements > padded.bytes.max_size() / ElementBytes(padded.dtype)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("shape %s is too large for memory", ShapeText(padded.shape)));
  }
  padded.bytes.resize(elements * ElementBytes(padded.dtype));
  std::ranges::copy(batch.bytes(), padded.bytes.begin());
  return PaddedBatch{std::move(padded), RowMask::FirstRows(real_rows)};
}

absl::StatusOr<Tensor> DropPaddedRows(const TensorView& batch, const RowMask& mask) {
  OUTFEED_ASSIGN_OR_RETURN(const auto runs, RealRowBytes(batch, mask));
  Tensor real{.dtype = batch.dtype(), .shape = {batch.shape().begin(), batch.shape().end()}};
  for (const auto run : runs) real.bytes.insert(real.bytes.end(), run.begin(), run.end());
  if (mask.keeps_all()) return real;
  OUTFEED_ASSIGN_OR_RETURN(const auto ranges, mask.RealRows(real.shape.front()));
  real.shape.front() = 0;
  for (const RowRange& range : ranges) real.shape.front() += range.end - range.begin;
  return real;
}

absl::StatusOr<std::vector<std::span<const std::byte>>> RealRowBytes(const TensorView& batch,
                                                                     const RowMask& mask) {
  if (mask.keeps_all()) return std::vector{batch.bytes()};
  OUTFEED_ASSIGN_OR_RETURN(const int64_t rows, CountRows(batch));
  OUTFEED_ASSIGN_OR_RETURN(const auto ranges, mask.RealRows(rows));
  std::vector<std::span<const std::byte>> runs;
  runs.reserve(ranges.size());
  for (const RowRange& range : ranges) {
    const size_t row_bytes = batch.bytes().size() / rows;
    runs.push_back(
        batch.bytes().subspan(range.begin * row_bytes, (range.end - range.begin) * row_bytes));
  }
  return runs;
}

}  // namespace outfeed
