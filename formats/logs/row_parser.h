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

  // Otherwise any text in it is damage.
  bool holds_text() const { return texts > numbers; }
};

// What a row says, before its step is settled.
struct RowContent {
  // But for its step.
  Stamp stamp;
  std::optional<int64_t> step;
  bool step_is_within_epoch = false;
  // As it was written, if that is a whole number.
  std::optional<int64_t> whole_epoch;
  bool has_epoch = false;
  // Of mmcv's rows: "train", "val" or "test". Their step is their "iter".
  std::string_view mode;
  // A cell such as "phase" that was not used, and may be all that tells the row from another.
  Cell unused_split;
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

  // The first text that the check has met among numbers.
  absl::Status FirstDamagedCell() const;

  absl::Status Error(const Row& row, std::string_view cause) const;
  std::string Place(const Row& row) const;

 private:
  void Bind(const Row& row);
  Column& ColumnOf(std::string_view key);
  // Marks the cell as used.
  const Cell* Use(const Row& row, KeyRole::Kind role);
  absl::Status ReadWhole(const Row& row, const Cell& cell, int64_t lowest, int64_t highest,
                         int64_t& whole);
  absl::Status ReadStep(const Row& row, RowContent& content);
  void ReadEpoch(const Row& row, ImportReport* report, RowContent& content);
  void ReadTime(const Row& row, bool is_long, ImportReport* report, Stamp& stamp);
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

  // These describe the current row: each cell's column, and each role's cell.
  std::vector<Column*> bound_;
  std::array<std::optional<size_t>, KeyRole::kKinds> roles_;
  bool is_tensor_ = false;
  std::optional<size_t> split_;
  // What its names have after the prefix.
  std::string group_;
  std::vector<uint8_t> used_;
  std::vector<std::string> names_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_ROW_PARSER_H_
