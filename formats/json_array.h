#ifndef OUTFEED_FORMATS_JSON_ARRAY_H_
#define OUTFEED_FORMATS_JSON_ARRAY_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "tensor/tensor.h"

namespace outfeed {

// Reads nested lists of numbers as float64. They may be the whole document, one list a line (JSON
// Lines), or the only list of lists in an object. NaN and the infinities may be strings, or bare as
// Python writes them. Fails if the text or the elements take more than `max_bytes`.
absl::StatusOr<Tensor> ReadJsonArray(InputFile file, size_t max_bytes);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_JSON_ARRAY_H_
