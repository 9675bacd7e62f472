#ifndef OUTFEED_TENSOR_SUMMARIZE_H_
#define OUTFEED_TENSOR_SUMMARIZE_H_

#include "absl/status/statusor.h"
#include "tensor/row_mask.h"
#include "tensor/summary.h"
#include "tensor/tensor_view.h"

namespace outfeed {

enum class SummaryDetail { kMoments, kMomentsAndHistogram };

// Summarises the real rows of `tensor` in one trip through memory, with the best vector
// instructions that this CPU has. Fails only if `mask` does not fit the first dimension.
// Any thread may call it.
absl::StatusOr<TensorSummary> Summarize(const TensorView& tensor, const RowMask& mask = {},
                                        SummaryDetail detail = SummaryDetail::kMomentsAndHistogram);

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_SUMMARIZE_H_
