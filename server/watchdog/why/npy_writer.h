// Writes what numpy.load reads. The dtypes that NumPy lacks become float32.

#ifndef OUTFEED_SERVER_WATCHDOG_WHY_NPY_WRITER_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_NPY_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tensor/dtype.h"

namespace outfeed::watchdog {

std::string NpyHeader(DType dtype, std::span<const int64_t> shape);

// `bytes` holds whole elements.
void AppendNpyElements(DType dtype, std::string_view bytes, std::string& out);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_NPY_WRITER_H_
