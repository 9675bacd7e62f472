#ifndef OUTFEED_CLIENT_TRANSFER_EXPORT_H_
#define OUTFEED_CLIENT_TRANSFER_EXPORT_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cpp/reading/client.h"
#include "client/transfer/export_writers.h"

namespace outfeed {

struct ExportOptions {
  std::string run;
  ExportFormat format = ExportFormat::kCsv;
  // As ExportWriter::Create takes it.
  std::string output;
  std::string name_pattern;
  PointSelection selection;
  bool include_superseded = false;
};

struct ExportResult {
  uint64_t points = 0;
  uint64_t tensors = 0;
  uint64_t series = 0;
  // These three are what the run has and the export lacks.
  uint64_t superseded = 0;
  uint64_t tensors_left_out = 0;
  uint64_t pending_evaluations = 0;
};

// Writes every chosen point of a run, in bounded memory: series by series, each in step order.
// `on_progress` is told what share is done, and may end the export with an error.
absl::StatusOr<ExportResult> Export(const Client& client, const ExportOptions& options,
                                    absl::FunctionRef<absl::Status(double share)> on_progress);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_EXPORT_H_
