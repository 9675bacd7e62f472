#ifndef OUTFEED_FORMATS_EMISSIONS_H_
#define OUTFEED_FORMATS_EMISSIONS_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "tensor/tensor.h"

namespace outfeed {

// A tensor must fit one protobuf message.
inline constexpr size_t kMaxEmissionsBytes = size_t{2000} << 20;

// Reads the output of a CTC model from a .npy, JSON or CSV file, which it tells apart by their
// content. Any of them may be gzipped, or a pipe. Shape and values are the decoder's to check.
// Every error begins with the file's name. docs/emission-files.md has the rules.
absl::StatusOr<Tensor> ReadEmissions(InputFile file, size_t max_bytes = kMaxEmissionsBytes);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_EMISSIONS_H_
