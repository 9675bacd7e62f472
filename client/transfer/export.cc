#include "client/transfer/export.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "client/transfer/run_records.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr uint64_t kRecordsBetweenReports = 1 << 12;

// The choices that together hold each wanted record once. No selection stands for side jobs alone,
// so for theirs the last one is filtered.
std::vector<PointSelection> SelectionsOf(const ExportOptions& options,
                                         const v1::GetRunResponse& run) {
  std::vector<PointSelection> selections;
  if (options.include_superseded) {
    for (const v1::Attempt& attempt : run.attempts()) {
      if (IsShown(attempt, run))
        selections.emplace_back(options.selection).attempt_id = attempt.id();
    }
  }
  selections.push_back(options.selection);
  return selections;
}

}  // namespace

absl::StatusOr<ExportResult> Export(const Client& client, const ExportOptions& options,
                                    absl::FunctionRef<absl::Status(double share)> on_progress) {
  OUTFEED_ASSIGN_OR_RETURN(const v1::GetRunResponse run, client.Details(options.run));
  ExportResult result = {.pending_evaluations = run.pending_evaluations()};
  if (!options.include_superseded && options.selection.attempt_id.empty()) {
    result.superseded = run.superseded_count();
  }
  std::vector<v1::Series> chosen;
  uint64_t expected = 1;
  for (const v1::SeriesKind kind : {v1::SERIES_KIND_SCALAR, v1::SERIES_KIND_TENSOR}) {
    OUTFEED_ASSIGN_OR_RETURN(const auto listed,
                             client.Series(options.run, {kind, options.name_pattern}));
    const bool fits = kind == v1::SERIES_KIND_SCALAR || options.format != ExportFormat::kCsv;
    for (const v1::Series& series : listed)
      (fits ? expected : result.tensors_left_out) += series.count();
    if (fits) chosen.insert(chosen.end(), listed.begin(), listed.end());
  }

  OUTFEED_ASSIGN_OR_RETURN(
      const std::unique_ptr<ExportWriter> writer,
      ExportWriter::Create(options.format, options.output, run.run().created_time_ms()));
  const auto written = [&] { return result.points + result.tensors; };
  const auto report = [&] {
    return on_progress(std::min(1.0, static_cast<double>(written()) / expected));
  };
  const std::vector<PointSelection> selections = SelectionsOf(options, run);
  for (const v1::Series& series : chosen) {
    OUTFEED_RETURN_IF_ERROR(report());
    const bool scalar = series.kind() == v1::SERIES_KIND_SCALAR;
    const uint64_t before = written();
    writer->BeginSeries(series.name());
    for (const PointSelection& selection : selections) {
      const auto write = [&](const logs::Stamp& stamp, std::string_view attempt_id,
                             const auto& content) {
        if (options.include_superseded && attempt_id != selection.attempt_id)
          return absl::OkStatus();
        ++(scalar ? result.points : result.tensors);
        if (written() % kRecordsBetweenReports == 0) OUTFEED_RETURN_IF_ERROR(report());
        return writer->Add(stamp, attempt_id, content);
      };
      OUTFEED_RETURN_IF_ERROR(
          scalar ? VisitPoints(client, options.run, series.name(), selection, write)
                 : VisitTensors(client, options.run, series.name(), selection, write));
    }
    if (written() > before) ++result.series;
  }
  OUTFEED_RETURN_IF_ERROR(writer->Finish());
  return result;
}

}  // namespace outfeed
