#ifndef OUTFEED_FORMATS_LOGS_TEXT_FORM_H_
#define OUTFEED_FORMATS_LOGS_TEXT_FORM_H_

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/row_source.h"

namespace outfeed::logs {

struct TextForm {
  LogFormat format = LogFormat::kCsv;
  JsonLayout layout = JsonLayout::kLines;
  // Of printed output: some of its lines have a step or an epoch.
  bool has_counters = false;
  // Then the rest says nothing.
  bool is_mlflow_metric = false;
};

// Tells the format of a text log by its first lines, as far as `options` leave that open.
absl::StatusOr<TextForm> RecogniseText(InputFile file, const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_TEXT_FORM_H_
