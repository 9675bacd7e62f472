#ifndef OUTFEED_FORMATS_LOGS_EVENT_LOG_H_
#define OUTFEED_FORMATS_LOGS_EVENT_LOG_H_

#include <memory>
#include <span>

#include "formats/logs/log_reader.h"

namespace outfeed::logs {

// Reads the scalars and histograms of TensorBoard's event files, given in order of name.
//
// As in TensorBoard, a later file of a subfolder supersedes the earlier ones in each series from
// its own lowest step there, and the start of a session supersedes all series from its step.
std::unique_ptr<LogReader> MakeEventLog(std::span<const LogFile> files, const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_EVENT_LOG_H_
