// A text log as rows of named cells, before any meaning is given to them.

#ifndef OUTFEED_FORMATS_LOGS_ROW_SOURCE_H_
#define OUTFEED_FORMATS_LOGS_ROW_SOURCE_H_

#include <cstdint>
#include <functional>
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
    // Its "step" counts from 1 in each epoch, unless the log shows otherwise.
    kStepWithinEpoch,
    // The same, but only if the log begins at the first step.
    kStepPerhapsWithinEpoch,
    // An evaluation or a summary, which lies where training has got to unless it has a global step.
    kAfterTraining,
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
  // What the format allows. Reset leaves these two. Without decimal commas, "0,1" is text.
  bool may_have_decimal_commas = true;
  bool may_group_with_points = false;
  // If the log has several files. Reset leaves it.
  std::string_view file;
  // Goes before its names, as in "val/".
  std::string_view group;
  // Its first cell is its rank, which may tell it from other rows, but is no series.
  bool rank_is_label = false;
  // The length of an epoch, if the row gives it.
  int64_t steps_in_epoch = 0;
  // The first part of a line that became no cell.
  std::string_view unread;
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
    group = unread = skipped = note = {};
    rank_is_label = false;
    steps_in_epoch = 0;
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

// Of the file of EvalCallback, and of its original in MindSpore:
//
//   2026-01-31 14:05:09==== EvalCallBack model.eval(): dict_values([0.8012]); eval_time: 12s
bool IsEvalLine(std::string_view line);

// A job's printed output, as printed_line.h reads it, and EvalCallback's lines, which are numbered
// from 1. With `needs_counter`, lines that have neither a step nor an epoch are skipped.
std::unique_ptr<RowSource> OpenPrintedRows(InputFile file, const LogOptions& options,
                                           bool needs_counter);

// The same rows, but put into the usual form if they are of a known tool that has another.
std::unique_ptr<RowSource> WithKnownLogs(std::unique_ptr<RowSource> rows);

// Each call gives the same rows, from their start.
using RowOpener = std::function<absl::StatusOr<std::unique_ptr<RowSource>>()>;

// Reads a log of rows. A row's step is its step if the log has any, else its epoch if the log has
// whole ones, else its number from 1. `config` is for LogSink::Config, unless it is empty.
absl::StatusOr<std::unique_ptr<LogReader>> MakeRowLog(RowOpener open, const std::string& file_name,
                                                      const LogOptions& options,
                                                      std::string config = "");

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_ROW_SOURCE_H_
