// Converts between the messages of tensor.proto and the types of tensor/.

#ifndef OUTFEED_PROTO_TENSOR_CONVERSION_H_
#define OUTFEED_PROTO_TENSOR_CONVERSION_H_

#include "absl/status/statusor.h"
#include "outfeed/v1/tensor.pb.h"
#include "tensor/row_mask.h"
#include "tensor/summary.h"
#include "tensor/tensor_view.h"

namespace outfeed {

// The view borrows the elements of `tensor`.
absl::StatusOr<TensorView> ViewOf(const v1::Tensor& tensor);
void ToProto(const TensorView& view, v1::Tensor& tensor);

absl::StatusOr<RowMask> FromProto(const v1::RowMask& mask);

// Fails unless the summary is consistent.
absl::StatusOr<TensorSummary> FromProto(const v1::TensorSummary& message);
void ToProto(const TensorSummary& summary, v1::TensorSummary& message);

}  // namespace outfeed

#endif  // OUTFEED_PROTO_TENSOR_CONVERSION_H_
