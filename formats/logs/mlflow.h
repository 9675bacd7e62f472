// MLflow's file store: mlruns/EXPERIMENT/RUN holds a file for each metric and each parameter.

#ifndef OUTFEED_FORMATS_LOGS_MLFLOW_H_
#define OUTFEED_FORMATS_LOGS_MLFLOW_H_

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/logs/log_reader.h"

namespace outfeed::logs {

struct MlflowRun {
  std::filesystem::path path;
  // Its name and the start of its id, since names need not differ: "calm-fox-1a2b3c4d".
  std::string name;
};

// The runs of a store or of one experiment, without those that are deleted. None for any other
// path.
absl::StatusOr<std::vector<MlflowRun>> FindMlflowRuns(const std::filesystem::path& path);

bool IsMlflowRun(const std::filesystem::path& folder);

// Of a run. NOT_FOUND if it has none.
absl::StatusOr<std::vector<LogFile>> FindMlflowFiles(const std::filesystem::path& folder);

// A time in milliseconds, a value and a step.
bool IsMlflowLine(std::string_view line);

// Of what FindMlflowFiles found, or of one metric's file.
absl::StatusOr<std::unique_ptr<LogReader>> OpenMlflowLog(std::span<const LogFile> files,
                                                         const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_MLFLOW_H_
