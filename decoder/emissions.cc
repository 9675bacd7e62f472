#include "decoder/emissions.h"

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

absl::Status CheckForm(const TensorView& tensor, size_t dimensions, std::string_view wanted) {
  if (tensor.shape().size() != dimensions || tensor.shape().back() == 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the emissions have shape [%s], but must be %s with at least one class",
                        absl::StrJoin(tensor.shape(), ", "), wanted));
  }
  if (!IsFloat(tensor.dtype())) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the emissions are %s; convert them to a float dtype", DTypeName(tensor.dtype())));
  }
  return absl::OkStatus();
}

}  // namespace

Emissions::Emissions(const TensorView& tensor, EmissionKind kind)
    : dtype_(tensor.dtype()),
      kind_(kind),
      frames_(tensor.shape().front()),
      classes_(tensor.shape().back()),
      data_(tensor.bytes().data()),
      frame_bytes_(classes_ * ElementBytes(dtype_)),
      stride_bytes_(frame_bytes_) {}

absl::StatusOr<Emissions> Emissions::Create(const TensorView& tensor, EmissionKind kind) {
  OUTFEED_RETURN_IF_ERROR(CheckForm(tensor, 2, "[frames, classes]"));
  return Emissions(tensor, kind);
}

EmissionBatch::EmissionBatch(const TensorView& tensor, EmissionKind kind, BatchLayout layout)
    : first_row_(tensor, kind) {
  if (layout == BatchLayout::kTimeMajor) {
    rows_ = tensor.shape()[1];
    row_stride_bytes_ = first_row_.frame_bytes_;
    first_row_.stride_bytes_ *= rows_;
  } else {
    rows_ = tensor.shape()[0];
    first_row_.frames_ = tensor.shape()[1];
    row_stride_bytes_ = first_row_.frames_ * first_row_.frame_bytes_;
  }
}

absl::StatusOr<EmissionBatch> EmissionBatch::Create(const TensorView& tensor, EmissionKind kind,
                                                    BatchLayout layout) {
  OUTFEED_RETURN_IF_ERROR(CheckForm(
      tensor, 3,
      layout == BatchLayout::kTimeMajor ? "[frames, rows, classes]" : "[rows, frames, classes]"));
  return EmissionBatch(tensor, kind, layout);
}

absl::StatusOr<Emissions> EmissionBatch::Row(int64_t row, int64_t length) const {
  if (length < 0 || length > frames()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "lengths[%d] is %d, but must be from 0 to the batch's %d frames", row, length, frames()));
  }
  Emissions emissions = first_row_;
  emissions.frames_ = length;
  if (length > 0) emissions.data_ += row * row_stride_bytes_;
  return emissions;
}

}  // namespace outfeed::ctc
