#ifndef OUTFEED_FORMATS_NPY_H_
#define OUTFEED_FORMATS_NPY_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "tensor/tensor.h"

namespace outfeed {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Reads what numpy.save wrote: format versions 1 to 3, either byte order, C or Fortran order.
// Long doubles become float64. Fails if the elements take more than `max_bytes`.
absl::StatusOr<Tensor> ReadNpy(InputFile& file, size_t max_bytes);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_NPY_H_
