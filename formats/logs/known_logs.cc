// The tools whose rows cannot be taken as they stand. One that only has its own name for the step
// is a line in cell_values.cc instead.

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/cell_values.h"
#include "formats/logs/row_source.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

constexpr int kRowsToJudgeBy = 100;

// What the latest rows of training had.
struct Training {
  int64_t epoch = 0;
  absl::flat_hash_set<std::string> keys;
  // Holds the keys that the current row is given.
  std::deque<std::string> new_keys;
};

Cell* CellOf(Row& row, std::string_view key) {
  const auto found = std::ranges::find_if(
      row.cells, [&](const Cell& cell) { return absl::EqualsIgnoreCase(cell.key, key); });
  return found == row.cells.end() || IsMissing(found->text) ? nullptr : &*found;
}

void Remove(Row& row, std::string_view key) {
  std::erase_if(row.cells, [&](const Cell& cell) { return absl::EqualsIgnoreCase(cell.key, key); });
}

// Names get the mode, as they do for TensorBoard. An evaluation's "iter" is its number of batches.
bool ReadMmcv(Row& row, Training& /*training*/) {
  const Cell* mode = CellOf(row, "mode");
  if (mode == nullptr || CellOf(row, "step") != nullptr) return false;
  for (const std::string_view group : {"train/", "val/", "test/"}) {
    const std::string_view name = group.substr(0, group.size() - 1);
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(mode->text), name)) row.group = group;
  }
  if (row.group.empty()) return false;
  Remove(row, "mode");
  row.form = row.group == "train/" ? Row::Form::kStepPerhapsWithinEpoch : Row::Form::kAfterTraining;
  if (row.form == Row::Form::kAfterTraining) Remove(row, "iter");
  return true;
}

// An evaluation is told only by what it lacks, and its "step" is by default the epoch.
bool ReadMmengine(Row& row, Training& training) {
  const Cell* step = CellOf(row, "step");
  if (step == nullptr) return false;
  const Cell* iter = CellOf(row, "iter");
  if (iter != nullptr && iter->text != step->text) return false;
  const Cell* epoch = CellOf(row, "epoch");
  if (iter != nullptr || epoch != nullptr || CellOf(row, "lr") != nullptr) {
    if (epoch != nullptr) training.epoch = ParseWhole(epoch->text).value_or(0);
    Remove(row, "iter");
    for (const Cell& cell : row.cells) {
      if (!cell.text.empty() && !training.keys.contains(cell.key)) training.keys.emplace(cell.key);
    }
    return true;
  }
  row.form = Row::Form::kAfterTraining;
  const bool counts_epochs =
      std::max<int64_t>(ParseWhole(step->text).value_or(INT64_MAX), 0) - 1 <= training.epoch;
  if (counts_epochs) Remove(row, "step");
  training.new_keys.clear();
  for (Cell& cell : row.cells) {
    const bool is_value =
        RoleOfKey(cell.key).kind == KeyRole::kNone || PlainKey(cell.key) == "time";
    if (is_value && training.keys.contains(cell.key)) {
      cell.key = training.new_keys.emplace_back(absl::StrCat("val/", cell.key));
    }
  }
  return true;
}

struct KnownLog {
  std::string_view name;
  // One of its first rows has all of these.
  std::array<std::string_view, 4> keys;
  // False if the row is not of this tool after all. It is then unchanged.
  bool (*read)(Row& row, Training& training);
};

constexpr KnownLog kKnownLogs[] = {
    {"mmcv log", {"mode", "iter"}, ReadMmcv},
    {"mmengine log", {"step", "iter", "time"}, ReadMmengine},
    // Its earlier releases wrote no "iter".
    {"mmengine log", {"step", "data_time", "time", "lr"}, ReadMmengine},
};

class KnownRows : public RowSource {
 public:
  explicit KnownRows(std::unique_ptr<RowSource> rows) : rows_(std::move(rows)) {}

  absl::StatusOr<bool> Next(Row& row) override {
    OUTFEED_ASSIGN_OR_RETURN(const bool found, rows_->Next(row));
    if (!found || row.cells.empty()) return found;
    if (known_ != nullptr) {
      known_->read(row, training_);
    } else if (rows_judged_++ < kRowsToJudgeBy) {
      Recognise(row);
    }
    return true;
  }

  bool can_grow() const override { return rows_->can_grow(); }
  int64_t stored_bytes_read() const override { return rows_->stored_bytes_read(); }
  std::string_view format_name() const override {
    return known_ != nullptr ? known_->name : rows_->format_name();
  }

 private:
  void Recognise(Row& row) {
    const auto has = [&](std::string_view key) {
      return key.empty() || CellOf(row, key) != nullptr;
    };
    for (const KnownLog& log : kKnownLogs) {
      if (!std::ranges::all_of(log.keys, has) || !log.read(row, training_)) continue;
      known_ = &log;
      return;
    }
  }

  const std::unique_ptr<RowSource> rows_;
  const KnownLog* known_ = nullptr;
  int64_t rows_judged_ = 0;
  Training training_;
};

}  // namespace

std::unique_ptr<RowSource> WithKnownLogs(std::unique_ptr<RowSource> rows) {
  return std::make_unique<KnownRows>(std::move(rows));
}

}  // namespace outfeed::logs
