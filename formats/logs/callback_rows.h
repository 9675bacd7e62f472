// The files of LossCallback and EvalCallback, and of their originals in MindSpore:
//
//   epoch: 1, step: 7, wide_loss: 0.51, deep_loss: 0.49
//   2026-01-31 14:05:09==== EvalCallBack model.eval(): dict_values([0.8012]); eval_time: 12s

#ifndef OUTFEED_FORMATS_LOGS_CALLBACK_ROWS_H_
#define OUTFEED_FORMATS_LOGS_CALLBACK_ROWS_H_

#include <memory>
#include <string_view>

#include "formats/input_file.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/row_source.h"

namespace outfeed::logs {

bool IsCallbackLine(std::string_view line);

// Evaluations are numbered from 1. Other lines, as in a job's captured output, are skipped.
std::unique_ptr<RowSource> OpenCallbackRows(InputFile file, const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_CALLBACK_ROWS_H_
