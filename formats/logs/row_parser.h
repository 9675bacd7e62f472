#ifndef OUTFEED_FORMATS_LOGS_ROW_PARSER_H_
#define OUTFEED_FORMATS_LOGS_ROW_PARSER_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "formats/logs/cell_lengths.h"
#include "formats/logs/cell_values.h"
#include "formats/logs/import_report.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/row_source.h"
#include "formats/logs/thousands_doubt.h"
#include "formats/number.h"

namespace outfeed::logs {

// All the cells that a log has under one key.
struct Column {
  std::string key;
  std::string plain_key;
  // Of its series.
  std::string name;
  KeyRole role;
  // These are counted by the check.
  uint64_t numbers = 0;
  uint64_t texts = 0;
  absl::Status first_text;
  CellLengths lengths;
  // Of a key that may hold the step: how its numbers move, while they are whole.
  std::optional<int> as_counter;
  uint64_t rises = 0;
  uint64_t falls = 0;
  double latest = 0;
  // Of a key of steps: a row has it alone, and a row has it beside a better one.
  bool gave_step = false;
  bool outranked = false;
  // Of numbers that may be a setting of a sweep, such as its learning rate.
  std::string setting;
  bool has_stayed = false;
  bool has_moved = false;
  // Of a key of times, once it has had a number.
  std::optional<bool> holds_serial_dates;

  // Otherwise any text in it is damage.
  bool holds_text() const { return texts > numbers; }
};

// What a row says, before its step is settled.
struct RowContent {
  // But for its step.
  Stamp stamp;
  std::optional<int64_t> step;
  // As it was written, if that is a whole number.
  std::optional<int64_t> whole_epoch;
  bool has_epoch = false;
  // It names its attempt, as Outfeed's own export does, whose steps need no mending.
  bool is_exported = false;
  std::vector<NamedValue> values;
  // Then `values` holds just its name.
  std::optional<LoggedTensor> tensor;
};

// Tells which cells of a row are its step, epoch and time, and which are values. A row is long if
// it has a name and a value, and wide if not. For one thread.
class RowParser {
 public:
  RowParser(std::string file_name, LogOptions options);

  // Whether an open row has lost digits at its end.
  bool LooksCutOff(const Row& row);

  // Without a report this is the check, which gathers what the columns hold. `content` lasts
  // until the next call, or the source's next row.
  absl::Status Read(const Row& row, ImportReport* report, RowContent& content);

  // The cells of the row just read that may be all that tells it from another, such as "phase".
  // To be called for every row, in order.
  std::vector<Cell> Labels(const Row& row, int64_t step);

  // A key that the check has found to hold the steps of all rows, though it was not read so.
  std::optional<std::string> BetterStepKey() const;
  // Fails if the check has met numbers that only LogOptions::decimal_mark could settle.
  absl::Status CheckNumbersAreClear() const { return doubt_.Check(); }
  absl::Status CheckSplitKeysAreMet() const;
  // The first text that the check has met among numbers.
  absl::Status FirstDamagedCell() const;

  absl::Status Error(const Row& row, std::string_view cause) const;
  std::string Place(const Row& row) const;

 private:
  void Bind(const Row& row);
  Column& ColumnOf(std::string_view key);
  // Marks the cell as used.
  const Cell* Use(const Row& row, KeyRole::Kind role);
  // The cell's text without thousands separators, if those are known. It lasts until the next call.
  std::string_view Ungrouped(const Row& row, const Cell& cell, bool is_whole);
  absl::Status ReadWhole(const Row& row, const Cell& cell, int64_t lowest, int64_t highest,
                         int64_t& whole);
  absl::Status ReadStep(const Row& row, RowContent& content);
  void ReadEpoch(const Row& row, ImportReport* report, RowContent& content);
  void ReadTime(const Row& row, bool is_long, ImportReport* report, Stamp& stamp);
  std::optional<int64_t> TimeIn(const Row& row, size_t index, bool is_long, ImportReport* report);
  absl::Status ReadSplit(const Row& row, bool is_long, RowContent& content);
  absl::Status ReadLong(const Row& row, ImportReport* report, RowContent& content);
  absl::Status ReadWide(const Row& row, ImportReport* report, RowContent& content);
  absl::Status AddValue(const Row& row, size_t index, std::string_view name, ImportReport* report,
                        RowContent& content);
  void MeetText(const Row& row, size_t index, ImportReport* report);

  const std::string file_name_;
  const LogOptions options_;
  absl::node_hash_map<std::string, Column> columns_;
  // Those with text, in the order in which that was met.
  std::vector<const Column*> with_text_;
  DecimalMark decimal_mark_;
  ThousandsDoubt doubt_;
  std::string ungrouped_;
  bool checking_ = false;
  uint64_t rows_checked_ = 0;
  bool has_steps_ = false;
  // Of the rows that Labels has seen.
  std::optional<int64_t> first_step_;
  int64_t latest_step_ = INT64_MAX;

  // These describe the current row: each cell's column, and each role's cell.
  std::vector<Column*> bound_;
  std::array<std::optional<size_t>, KeyRole::kKinds> roles_;
  bool is_tensor_ = false;
  // In order of preference, and in the order of the options.
  std::vector<size_t> times_;
  std::vector<size_t> splits_;
  // What its names have after the prefix.
  std::string group_;
  std::vector<uint8_t> used_;
  std::vector<std::string> names_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_ROW_PARSER_H_
