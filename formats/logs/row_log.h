#ifndef OUTFEED_FORMATS_LOGS_ROW_LOG_H_
#define OUTFEED_FORMATS_LOGS_ROW_LOG_H_

#include <memory>
#include <string>

#include "formats/logs/log_reader.h"
#include "formats/logs/row_source.h"

namespace outfeed::logs {

// Reads a log of rows, given two sources at its start. A row's step is its "step" if the log has
// any, else its "epoch" if the log has any, else its number from 1.
std::unique_ptr<LogReader> MakeRowLog(std::unique_ptr<RowSource> to_check,
                                      std::unique_ptr<RowSource> to_take,
                                      const std::string& file_name, const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_ROW_LOG_H_
