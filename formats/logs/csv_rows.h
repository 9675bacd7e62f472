#ifndef OUTFEED_FORMATS_LOGS_CSV_ROWS_H_
#define OUTFEED_FORMATS_LOGS_CSV_ROWS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/row_source.h"

namespace outfeed::logs {

// The rows below the header of a CSV file, which is found among titles and comments.
absl::StatusOr<std::unique_ptr<RowSource>> OpenCsvRows(InputFile file, const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_CSV_ROWS_H_
