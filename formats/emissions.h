#ifndef OUTFEED_FORMATS_EMISSIONS_H_
#define OUTFEED_FORMATS_EMISSIONS_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "tensor/tensor.h"

namespace outfeed {

// A tensor must fit one protobuf message.
inline constexpr size_t kMaxEmissionsBytes = size_t{2000} << 20;

// Reads the output of a CTC model from a .npy, JSON or CSV file, which it tells apart by their
// content. Any of them may be gzipped, or a pipe. Shape and values are the decoder's to check.
// `headings` gets those of the classes, if the file has any.
// Every error begins with the file's name. docs/emission-files.md has the rules.
absl::StatusOr<Tensor> ReadEmissions(InputFile file, size_t max_bytes = kMaxEmissionsBytes,
                                     std::vector<std::string>* headings = nullptr);

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Reads what numpy.save wrote: format versions 1 to 3, either byte order, C or Fortran order.
// Long doubles become float64. Fails if the elements take more than `max_bytes`.
absl::StatusOr<Tensor> ReadNpy(InputFile& file, size_t max_bytes);

// Reads a table of numbers as float64 [rows, columns], without its titles, header, comments and
// column of row numbers. Where a row or column might be either data or labels, it fails and says
// so. It also fails if the elements take more than `max_bytes`.
absl::StatusOr<Tensor> ReadCsvMatrix(InputFile file, size_t max_bytes,
                                     std::vector<std::string>* headings);

// Reads nested lists of numbers as float64. They may be the whole document, one list a line (JSON
// Lines), or the only list of lists in an object. NaN and the infinities may be strings, or bare as
// Python writes them. Fails if the text or the elements take more than `max_bytes`.
absl::StatusOr<Tensor> ReadJsonArray(InputFile file, size_t max_bytes,
                                     std::vector<std::string>* headings = nullptr);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_EMISSIONS_H_
