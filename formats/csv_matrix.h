#ifndef OUTFEED_FORMATS_CSV_MATRIX_H_
#define OUTFEED_FORMATS_CSV_MATRIX_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "tensor/tensor.h"

namespace outfeed {

// Reads a table of numbers as float64 [rows, columns], without its titles, header, comments and
// column of row numbers. Where a row or column might be either data or labels, it fails and says
// so. It also fails if the elements take more than `max_bytes`.
absl::StatusOr<Tensor> ReadCsvMatrix(InputFile file, size_t max_bytes);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_CSV_MATRIX_H_
