// A text log as rows of named cells, before any meaning is given to them.

#ifndef OUTFEED_FORMATS_LOGS_ROW_SOURCE_H_
#define OUTFEED_FORMATS_LOGS_ROW_SOURCE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "formats/logs/log_reader.h"

namespace outfeed::logs {

struct Cell {
  std::string_view key;
  // Empty if there is no value.
  std::string_view text;
};

// Its text lasts until the source's next row.
struct Row {
  enum class Form {
    kPlain,
    // Its "step" counts from 1 in each epoch.
    kStepWithinEpoch,
    // Its "epoch" is how many epochs are done, so 1.0 is the last step of epoch 0.
    kEpochsDone,
  };
  enum class End {
    kWhole,
    // Nothing shows where the last cell ends, since the file does.
    kOpen,
    kCutOff,
  };

  std::vector<Cell> cells;
  int64_t line = 0;
  Form form = Form::kPlain;
  End end = End::kWhole;
  // False where the format has none, so that "0,1" is text. Reset leaves it.
  bool may_have_decimal_commas = true;
  // If not empty, this is no row of data but one of these: "lines above the header".
  std::string_view skipped;
  // If not OK, the row cannot be read, though those after it can.
  absl::Status damage;
  // What was assumed in reading it, for the ImportReport.
  std::string_view note;

  void Reset(int64_t its_line) {
    cells.clear();
    line = its_line;
    form = Form::kPlain;
    end = End::kWhole;
    skipped = note = {};
    damage = absl::OkStatus();
  }
};

class RowSource {
 public:
  virtual ~RowSource() = default;

  // False at the end of the file. If `can_grow`, a later call gives what was appended.
  virtual absl::StatusOr<bool> Next(Row& row) = 0;
  virtual bool can_grow() const = 0;

  virtual int64_t stored_bytes_read() const = 0;
  virtual std::string_view format_name() const = 0;
};

// The rows below the header of a CSV file, which is found among titles and comments.
absl::StatusOr<std::unique_ptr<RowSource>> OpenCsvRows(InputFile file, const LogOptions& options);

enum class JsonLayout {
  // An object on each line. A damaged line spoils no other.
  kLines,
  // Objects that span lines, or an array of objects.
  kDocument,
};

// A row for each object, with the keys of nested objects joined by slashes. An array is one cell,
// of the form "[1,2,3]". An object with a "log_history", which Hugging Face's trainer_state.json
// is, stands for the objects in that.
std::unique_ptr<RowSource> OpenJsonRows(InputFile file, JsonLayout layout, bool growing);

// Of the files of LossCallback and EvalCallback, and of their originals in MindSpore:
//
//   epoch: 1, step: 7, wide_loss: 0.51, deep_loss: 0.49
//   2026-01-31 14:05:09==== EvalCallBack model.eval(): dict_values([0.8012]); eval_time: 12s
bool IsCallbackLine(std::string_view line);

// Evaluations are numbered from 1. Other lines, as in a job's captured output, are skipped.
std::unique_ptr<RowSource> OpenCallbackRows(InputFile file, const LogOptions& options);

// Reads a log of rows, given two sources at its start. A row's step is its "step" if the log has
// any, else its "epoch" if the log has any, else its number from 1.
std::unique_ptr<LogReader> MakeRowLog(std::unique_ptr<RowSource> to_check,
                                      std::unique_ptr<RowSource> to_take,
                                      const std::string& file_name, const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_ROW_SOURCE_H_
