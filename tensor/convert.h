// Vectorised conversion of elements to float or double. Any thread may call these.

#ifndef OUTFEED_TENSOR_CONVERT_H_
#define OUTFEED_TENSOR_CONVERT_H_

#include <cstddef>
#include <span>

#include "tensor/dtype.h"

namespace outfeed {

// Whether a float holds every value of `dtype` exactly.
bool FitsFloat(DType dtype);

// Converts the first out.size() elements of `bytes`, which must hold that many and may have any
// alignment. Each becomes the nearest value of the type; NaN and the infinities stay what they are.
void ConvertElements(DType dtype, std::span<const std::byte> bytes, std::span<float> out);
void ConvertElements(DType dtype, std::span<const std::byte> bytes, std::span<double> out);

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_CONVERT_H_
