// Accelerators want batches of one size, so the last batch is padded. These functions add such
// padding, and keep it out of results.

#ifndef OUTFEED_TENSOR_PADDING_H_
#define OUTFEED_TENSOR_PADDING_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "tensor/row_mask.h"
#include "tensor/tensor.h"
#include "tensor/tensor_view.h"

namespace outfeed {

struct PaddedBatch {
  Tensor tensor;
  RowMask mask;
};

// Appends rows of zeros until the first dimension is `rows`. Fails for a scalar, or for a batch
// that already has more rows.
absl::StatusOr<PaddedBatch> PadRows(const TensorView& batch, int64_t rows);

// Copies the real rows, in order. Fails if `mask` does not fit the first dimension.
absl::StatusOr<Tensor> DropPaddedRows(const TensorView& batch, const RowMask& mask);

// The same without a copy: each span is the elements of one run of real rows.
absl::StatusOr<std::vector<std::span<const std::byte>>> RealRowBytes(const TensorView& batch,
                                                                     const RowMask& mask);

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_PADDING_H_
