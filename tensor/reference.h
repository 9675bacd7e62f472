// Slow and plain answers for the tests to compare with. They share no code with the kernels.

#ifndef OUTFEED_TENSOR_REFERENCE_H_
#define OUTFEED_TENSOR_REFERENCE_H_

#include <cstddef>
#include <span>
#include <vector>

#include "tensor/dtype.h"
#include "tensor/summary.h"

namespace outfeed::reference {

std::vector<DType> AllDTypes();

// The exact value of each element, worked out from its fields.
std::vector<long double> Decode(DType dtype, std::span<const std::byte> bytes);

// Elements close to `values`, and within the dtype's range.
std::vector<std::byte> Encode(DType dtype, std::span<const long double> values);

// By two passes in 113-bit arithmetic.
TensorSummary Summarize(std::span<const long double> values);

}  // namespace outfeed::reference

#endif  // OUTFEED_TENSOR_REFERENCE_H_
