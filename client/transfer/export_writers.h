// The formats of an export. docs/import-export.md describes them.

#ifndef OUTFEED_CLIENT_TRANSFER_EXPORT_WRITERS_H_
#define OUTFEED_CLIENT_TRANSFER_EXPORT_WRITERS_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/logs/log_sink.h"

namespace outfeed {

enum class ExportFormat { kCsv, kJsonLines, kEvents };

// Writes records series by series. What it has written is removed unless Finish succeeds.
class ExportWriter {
 public:
  // `path` is a file, or empty for standard output; for events it is a folder, in which
  // `created_time_ms` names the files.
  static absl::StatusOr<std::unique_ptr<ExportWriter>> Create(ExportFormat format,
                                                              const std::filesystem::path& path,
                                                              int64_t created_time_ms);
  virtual ~ExportWriter() = default;

  virtual void BeginSeries(std::string_view name) = 0;
  virtual absl::Status Add(const logs::Stamp& stamp, std::string_view attempt_id, double value) = 0;
  // CSV has no place for one.
  virtual absl::Status Add(const logs::Stamp& stamp, std::string_view attempt_id,
                           const logs::LoggedTensor& tensor) = 0;
  virtual absl::Status Finish() = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_EXPORT_WRITERS_H_
