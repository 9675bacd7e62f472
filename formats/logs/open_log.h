#ifndef OUTFEED_FORMATS_LOGS_OPEN_LOG_H_
#define OUTFEED_FORMATS_LOGS_OPEN_LOG_H_

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/logs/log_reader.h"

namespace outfeed::logs {

// The file at `path`, which messages call `name`; or the event files in and below that folder, in
// order of name. A file must be one that can be read twice. NOT_FOUND if there is none.
absl::StatusOr<std::vector<LogFile>> FindLogFiles(const std::filesystem::path& path,
                                                  const std::string& name);

// Tells the format of what FindLogFiles found by its content. docs/import-export.md has the rules.
absl::StatusOr<std::unique_ptr<LogReader>> OpenLog(std::span<const LogFile> files,
                                                   const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_OPEN_LOG_H_
