// The element types that a tensor may have.

#ifndef OUTFEED_TENSOR_DTYPE_H_
#define OUTFEED_TENSOR_DTYPE_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"

namespace outfeed {

// The numbers are those of outfeed.v1.DType, and are stored.
enum class DType {
  kFloat64 = 1,
  kFloat32 = 2,
  kFloat16 = 3,
  kBfloat16 = 4,
  kFloat8E4m3fn = 5,
  kFloat8E5m2 = 6,
  kInt8 = 7,
  kInt16 = 8,
  kInt32 = 9,
  kInt64 = 10,
  kUint8 = 11,
  kUint16 = 12,
  kUint32 = 13,
  kUint64 = 14,
  kBool = 15,  // One byte; any but zero is true, and counts as 1.
};

// Fails, naming the dtypes there are, unless `number` is one of the above.
absl::StatusOr<DType> DTypeFromNumber(int number);

// As numpy and PyTorch spell it: "float32", "bfloat16", "float8_e4m3fn".
std::string_view DTypeName(DType dtype);

size_t ElementBytes(DType dtype);

bool IsFloat(DType dtype);

// The largest finite value: 65,504 for float16.
double LargestValue(DType dtype);

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_DTYPE_H_
