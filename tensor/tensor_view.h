#ifndef OUTFEED_TENSOR_TENSOR_VIEW_H_
#define OUTFEED_TENSOR_TENSOR_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensor/dtype.h"

namespace outfeed {

inline constexpr size_t kMaxTensorDimensions = 32;

// "[2, 3]", for messages.
std::string ShapeText(std::span<const int64_t> shape);

// The number of elements of a shape. Fails on a negative size, too many dimensions or an overflow.
absl::StatusOr<int64_t> CountElements(std::span<const int64_t> shape);

// Row-major little-endian elements that someone else owns, at any alignment, with a shape that is
// known to agree with their size. An empty shape is a scalar.
class TensorView {
 public:
  static absl::StatusOr<TensorView> Create(DType dtype, std::span<const int64_t> shape,
                                           std::span<const std::byte> bytes);

  DType dtype() const { return dtype_; }
  std::span<const int64_t> shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  size_t size() const { return bytes_.size() / ElementBytes(dtype_); }

 private:
  TensorView(DType dtype, std::span<const int64_t> shape, std::span<const std::byte> bytes)
      : dtype_(dtype), shape_(shape.begin(), shape.end()), bytes_(bytes) {}

  DType dtype_;
  std::vector<int64_t> shape_;
  std::span<const std::byte> bytes_;
};

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_TENSOR_VIEW_H_
