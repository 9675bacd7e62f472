#include "tensor/tensor_view.h"

#include <bit>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "status/macros.h"

namespace outfeed {

static_assert(std::endian::native == std::endian::little, "elements are read in place");

std::string ShapeText(std::span<const int64_t> shape) {
  return absl::StrFormat("[%s]", absl::StrJoin(shape, ", "));
}

absl::StatusOr<int64_t> CountElements(std::span<const int64_t> shape) {
  if (shape.size() > kMaxTensorDimensions) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the shape has %d dimensions, and the limit is %d", shape.size(), kMaxTensorDimensions));
  }
  // Zeros are left out of the product, so that no part of an accepted shape overflows either.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) {
      return absl::InvalidArgumentError(
          absl::StrFormat("shape %s has a negative size", ShapeText(shape)));
    }
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("shape %s is too large: its sizes multiply past 2^63", ShapeText(shape)));
    }
  }
  return empty ? 0 : product;
}

absl::StatusOr<TensorView> TensorView::Create(DType dtype, std::span<const int64_t> shape,
                                              std::span<const std::byte> bytes) {
  OUTFEED_RETURN_IF_ERROR(DTypeFromNumber(static_cast<int>(dtype)).status());
  OUTFEED_ASSIGN_OR_RETURN(const uint64_t elements, CountElements(shape));
  const size_t width = ElementBytes(dtype);
  if (bytes.size() % width != 0 || bytes.size() / width != elements) {
    return absl::InvalidArgumentError(
        absl::StrFormat("shape %s of %s needs %.0f bytes, but the data has %d", ShapeText(shape),
                        DTypeName(dtype), static_cast<double>(elements) * width, bytes.size()));
  }
  return TensorView(dtype, shape, bytes);
}

}  // namespace outfeed
