// A tensor's summary as a member of a JSON line, which the export writes and the import reads.

#ifndef OUTFEED_FORMATS_LOGS_TENSOR_CELLS_H_
#define OUTFEED_FORMATS_LOGS_TENSOR_CELLS_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/logs/log_sink.h"
#include "formats/logs/row_source.h"

namespace outfeed::logs {

// A row that has a name and this key is a tensor.
inline constexpr std::string_view kTensorDTypeKey = "tensor/dtype";

// Appends `"tensor": {...}`.
void AppendTensorMember(const LoggedTensor& tensor, std::string& json);

// An error gives only the cause.
absl::StatusOr<LoggedTensor> ReadTensorCells(std::span<const Cell> cells);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_TENSOR_CELLS_H_
