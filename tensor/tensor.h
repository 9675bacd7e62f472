#ifndef OUTFEED_TENSOR_TENSOR_H_
#define OUTFEED_TENSOR_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tensor/dtype.h"
#include "tensor/tensor_view.h"

namespace outfeed {

// A tensor that owns its elements, which are row-major and little-endian.
struct Tensor {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  // Fails if the shape disagrees with the bytes. The view borrows them.
  absl::StatusOr<TensorView> View() const { return TensorView::Create(dtype, shape, bytes); }

  bool operator==(const Tensor&) const = default;
};

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_TENSOR_H_
