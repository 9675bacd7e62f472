#include "formats/logs/row_parser.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/log_sink.h"
#include "formats/logs/tensor_cells.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

void SeeCounter(Column& column, double value) {
  if (std::trunc(value) != value || !(std::abs(value) < 0x1p53)) return column.as_counter.reset();
  if (column.numbers > 0 && value != column.latest)
    ++(value > column.latest ? column.rises : column.falls);
  column.latest = value;
}

}  // namespace

RowParser::RowParser(std::string file_name, LogOptions options)
    : file_name_(std::move(file_name)),
      options_(std::move(options)),
      decimal_mark_(options_.decimal_mark) {}

std::string RowParser::Place(const Row& row) const {
  return absl::StrCat(row.file.empty() ? file_name_ : row.file, ":", row.line);
}

absl::Status RowParser::Error(const Row& row, std::string_view cause) const {
  return absl::InvalidArgumentError(absl::StrCat(Place(row), ": ", cause));
}

absl::Status RowParser::FirstDamagedCell() const {
  const auto column = std::ranges::find(with_text_, false, &Column::holds_text);
  return column == with_text_.end() ? absl::OkStatus() : (*column)->first_text;
}

absl::Status RowParser::CheckSplitKeysAreMet() const {
  for (const std::string& key : options_.split_columns) {
    const auto is_it = [&](const auto& met) { return met.second.plain_key == PlainKey(key); };
    if (std::ranges::any_of(columns_, is_it)) continue;
    return absl::OutOfRangeError(
        absl::StrCat(file_name_, ": no row has ", Quoted(key), " to be split by"));
  }
  return absl::OkStatus();
}

std::optional<std::string> RowParser::BetterStepKey() const {
  if (!options_.step_column.empty()) return std::nullopt;
  std::optional<std::pair<int, std::string>> best;
  for (const auto& [key, column] : columns_) {
    // Rows would otherwise take their steps from two counters that differ.
    const bool is_shared = column.gave_step && column.outranked;
    // One that starts over, in an epoch or at a restart, still rises more often than it falls.
    const bool counts_rows = !has_steps_ && column.as_counter && column.numbers == rows_checked_ &&
                             column.rises > 0 && 2 * column.rises >= 3 * column.falls;
    if (!is_shared && !counts_rows) continue;
    std::pair candidate(is_shared ? column.role.preference : *column.as_counter, key);
    if (!best || candidate < *best) best = std::move(candidate);
  }
  return best ? std::optional(best->second) : std::nullopt;
}

std::vector<Cell> RowParser::Labels(const Row& row, int64_t step) {
  if (!first_step_) first_step_ = step;
  const bool goes_on = step > latest_step_;
  const bool starts_over = step < latest_step_ && step == first_step_ && row.cells.size() > 2;
  latest_step_ = step;
  std::vector<Cell> labels;
  for (size_t i = 0; i < row.cells.size(); ++i) {
    const std::string_view text = row.cells[i].text;
    if (used_[i] || IsMissing(text) || row.cells[i].key.empty()) continue;
    Column& column = *bound_[i];
    // A number is a setting if it changes only where the steps go back.
    if (!column.has_moved && text != column.setting) {
      column.has_moved = goes_on && !column.setting.empty();
      column.setting = text;
    } else {
      column.has_stayed |= goes_on;
    }
    const bool is_setting = column.has_stayed && !column.has_moved && (goes_on || starts_over);
    const KeyRole::Kind kind = column.role.kind;
    const bool is_word = absl::ascii_isalpha(text[0]) || !absl::ascii_isascii(text[0]);
    if (kind == KeyRole::kRun || kind == KeyRole::kRank || kind == KeyRole::kSplit || is_setting ||
        (is_word && !ParseNumber(text))) {
      labels.push_back(row.cells[i]);
    }
  }
  return labels;
}

Column& RowParser::ColumnOf(std::string_view key) {
  const auto [place, is_new] = columns_.try_emplace(key);
  if (is_new) {
    place->second = {std::string(key), PlainKey(key), absl::StrCat(options_.prefix, key),
                     RoleOfKey(key, options_.step_column)};
    if (place->second.role.kind == KeyRole::kNone)
      place->second.as_counter = PreferenceAsCounter(key);
  }
  return place->second;
}

void RowParser::Bind(const Row& row) {
  used_.assign(row.cells.size(), false);
  if (std::ranges::equal(row.cells, bound_, {}, &Cell::key, &Column::key)) return;
  bound_.clear();
  roles_ = {};
  is_tensor_ = false;
  times_.clear();
  for (const Cell& cell : row.cells) {
    Column& column = ColumnOf(cell.key);
    std::optional<size_t>& holder = roles_[column.role.kind];
    if (!holder || column.role.preference < bound_[*holder]->role.preference)
      holder = bound_.size();
    if (column.role.kind == KeyRole::kTime) times_.push_back(bound_.size());
    is_tensor_ |= cell.key == kTensorDTypeKey;
    bound_.push_back(&column);
  }
  std::ranges::stable_sort(times_, {}, [&](size_t i) { return bound_[i]->role.preference; });
  splits_.clear();
  for (const std::string& key : options_.split_columns) {
    const auto found = std::ranges::find(bound_, PlainKey(key), &Column::plain_key);
    if (found != bound_.end()) splits_.push_back(found - bound_.begin());
  }
  // A table's rows all have its keys, so that only objects and lines can disagree on their step.
  for (size_t i = 0; i < bound_.size(); ++i) {
    if (bound_[i]->role.kind != KeyRole::kStep) continue;
    (i == roles_[KeyRole::kStep] ? bound_[i]->gave_step : bound_[i]->outranked) = true;
  }
}

bool RowParser::LooksCutOff(const Row& row) {
  if (row.cells.empty()) return false;
  const std::string_view text = row.cells.back().text;
  const Column& column = ColumnOf(row.cells.back().key);
  if (column.numbers > column.texts && !IsMissing(text) && !LooksLikeNumber(text)) return true;
  const bool counts_up = column.role.kind == KeyRole::kStep || column.role.kind == KeyRole::kEpoch;
  return column.lengths.LooksCutOff(text, counts_up);
}

const Cell* RowParser::Use(const Row& row, KeyRole::Kind role) {
  if (!roles_[role]) return nullptr;
  used_[*roles_[role]] = true;
  const Cell& cell = row.cells[*roles_[role]];
  return IsMissing(cell.text) ? nullptr : &cell;
}

absl::Status RowParser::Read(const Row& row, ImportReport* report, RowContent& content) {
  Bind(row);
  checking_ = report == nullptr;
  rows_checked_ += checking_ ? 1 : 0;
  if (checking_ && !row.cells.empty()) bound_.back()->lengths.See(row.cells.back().text);
  content.values.clear();
  content = {.stamp = {.rank = options_.rank}, .values = std::move(content.values)};
  const bool is_long = roles_[KeyRole::kName] && (roles_[KeyRole::kValue] || is_tensor_);
  content.is_exported = is_long && roles_[KeyRole::kAttempt];
  OUTFEED_RETURN_IF_ERROR(ReadStep(row, content));
  ReadEpoch(row, report, content);
  ReadTime(row, is_long, report, content.stamp);
  OUTFEED_RETURN_IF_ERROR(ReadSplit(row, is_long, content));
  return is_long ? ReadLong(row, report, content) : ReadWide(row, report, content);
}

std::string_view RowParser::Ungrouped(const Row& row, const Cell& cell, bool is_whole) {
  if (options_.decimal_mark != 0) {
    std::optional<std::string> digits = WithoutGrouping(cell.text, options_.decimal_mark);
    if (digits) return ungrouped_ = *std::move(digits);
  } else if (checking_) {
    doubt_.See(cell.text, is_whole || row.may_group_with_points, [&] {
      return absl::StrCat(Place(row), ": ", Quoted(cell.key), " is ", Quoted(cell.text));
    });
  }
  return cell.text;
}

absl::Status RowParser::ReadWhole(const Row& row, const Cell& cell, int64_t lowest, int64_t highest,
                                  int64_t& whole) {
  const std::string_view text = Ungrouped(row, cell, true);
  const std::optional<int64_t> parsed = ParseWhole(text);
  std::optional<std::string> fault;
  if (!parsed || *parsed < lowest || *parsed > highest) {
    fault = lowest == kLowest
                ? "must be a whole number of 64 bits"
                : absl::StrCat("must be a whole number from ", lowest, " to ", highest);
  } else {
    whole = *parsed;
    fault = decimal_mark_.Check(text, 0, row.line);
  }
  if (!fault) return absl::OkStatus();
  return Error(row, absl::StrCat(Quoted(cell.key), " is ", Quoted(cell.text), ", but ", *fault));
}

absl::Status RowParser::ReadStep(const Row& row, RowContent& content) {
  const Cell* step = Use(row, KeyRole::kStep);
  if (step == nullptr) return absl::OkStatus();
  has_steps_ = true;
  return ReadWhole(row, *step, kLowest, kHighest, content.step.emplace());
}

void RowParser::ReadEpoch(const Row& row, ImportReport* report, RowContent& content) {
  const Cell* cell = Use(row, KeyRole::kEpoch);
  if (cell == nullptr) return;
  const size_t index = *roles_[KeyRole::kEpoch];
  const std::string_view text = Ungrouped(row, *cell, false);
  content.whole_epoch = ParseWhole(text);
  const std::optional<double> number = content.whole_epoch ? 0 : ParseNumber(text);
  if (!number) return MeetText(row, index, report);
  // pandas writes nan where there is none.
  if (!(std::abs(*number) < 0x1p53)) return;
  if (report == nullptr) ++bound_[index]->numbers;
  content.has_epoch = true;
  int64_t epoch = content.whole_epoch.value_or(static_cast<int64_t>(std::floor(*number)));
  if (row.form == Row::Form::kEpochsDone && content.whole_epoch && epoch > 0) --epoch;
  content.stamp.epoch = std::max<int64_t>(epoch, -1);
}

std::optional<int64_t> RowParser::TimeIn(const Row& row, size_t index, bool is_long,
                                         ImportReport* report) {
  Column& column = *bound_[index];
  const std::string& key = column.plain_key;
  const Cell& cell = row.cells[index];
  const std::string_view text =
      options_.decimal_mark != 0 ? Ungrouped(row, cell, false) : cell.text;
  if (is_long && key == "time_ms") return ParseWhole(text);
  const std::optional<double> number = ParseNumber(text);
  // Seconds since the job began start far below any date, but a duration may be of any size.
  if (number && !column.holds_serial_dates) {
    column.holds_serial_dates = key != "time" && key != "time_ms" && SerialDateAsMs(*number);
  }
  if (number && *column.holds_serial_dates) {
    if (report != nullptr) {
      report->Note(
          absl::StrCat(Quoted(column.key), " is taken to hold a spreadsheet's dates, in UTC"));
    }
    return SerialDateAsMs(*number);
  }
  return ParseTimeMs(text, key.starts_with("wall"));
}

void RowParser::ReadTime(const Row& row, bool is_long, ImportReport* report, Stamp& stamp) {
  std::optional<size_t> unreadable;
  std::optional<int64_t> time_of_day_ms;
  for (const size_t index : times_) {
    const std::string_view text = row.cells[index].text;
    const std::string& key = bound_[index]->plain_key;
    const bool found = stamp.time_ms.has_value();
    if (!found) stamp.time_ms = TimeIn(row, index, is_long, report);
    // A small number under a key such as "time" is a duration, and so a value like any other.
    used_[index] = key.starts_with("date") ||
                   (!found && (stamp.time_ms || key.starts_with("wall") || !LooksLikeNumber(text)));
    if (!used_[index] || stamp.time_ms || IsMissing(text)) continue;
    unreadable = unreadable.value_or(index);
    if (key == "time") time_of_day_ms = ParseTimeMs(absl::StrCat("1970-01-01 ", text), false);
  }
  // The day and the time of day may have a column each.
  if (stamp.time_ms && time_of_day_ms && *stamp.time_ms % 86'400'000 == 0) {
    *stamp.time_ms += *time_of_day_ms;
  }
  if (stamp.time_ms || !unreadable || report == nullptr) return;
  report->Skip("times not written as 2026-01-31 14:05:09, whose rows have the file's time instead",
               [&] { return absl::StrCat(Place(row), ": ", Quoted(row.cells[*unreadable].text)); });
}

absl::Status RowParser::ReadSplit(const Row& row, bool is_long, RowContent& content) {
  group_ = row.group;
  const bool by_rank = std::ranges::find(splits_, roles_[KeyRole::kRank]) != splits_.end();
  if (const Cell* rank = is_long || by_rank ? Use(row, KeyRole::kRank) : nullptr) {
    int64_t whole = 0;
    OUTFEED_RETURN_IF_ERROR(ReadWhole(row, *rank, 0, kMaxRank, whole));
    content.stamp.rank = whole;
  }
  const auto add_group = [&](size_t index) {
    if (std::exchange(used_[index], true)) return;
    const std::string_view text = row.cells[index].text;
    if (!text.empty() && text != ".") absl::StrAppend(&group_, text, "/");
  };
  // In tables made from TensorBoard, the run is the subfolder.
  const bool by_tag = is_long && bound_[*roles_[KeyRole::kName]]->plain_key == "tag";
  if (by_tag && roles_[KeyRole::kRun]) add_group(*roles_[KeyRole::kRun]);
  for (const size_t index : splits_) add_group(index);
  return absl::OkStatus();
}

absl::Status RowParser::ReadLong(const Row& row, ImportReport* report, RowContent& content) {
  if (const Cell* count = Use(row, KeyRole::kCount);
      count != nullptr && !absl::SimpleAtoi(count->text, &content.stamp.count)) {
    int64_t whole = 0;
    OUTFEED_RETURN_IF_ERROR(ReadWhole(row, *count, 0, kHighest, whole));
    content.stamp.count = whole;
  }
  // An import stands outside the attempts.
  Use(row, KeyRole::kAttempt);
  Use(row, KeyRole::kName);
  const size_t name_index = *roles_[KeyRole::kName];
  names_.resize(1);
  std::string& name = names_[0].assign(options_.prefix).append(group_);
  name += row.cells[name_index].text;
  if (row.cells[name_index].text.empty()) name.clear();

  if (is_tensor_) {
    absl::StatusOr<LoggedTensor> tensor = ReadTensorCells(row.cells);
    if (!tensor.ok()) return Error(row, tensor.status().message());
    if (const auto fault = FaultOfName(name)) return Error(row, *fault);
    content.tensor = *std::move(tensor);
    content.values.push_back({name});
    return absl::OkStatus();
  }
  Use(row, KeyRole::kValue);
  for (size_t i = 0; report != nullptr && i < row.cells.size(); ++i) {
    if (used_[i] || row.cells[i].text.empty()) continue;
    report->Skip(absl::StrCat("cells under ", Quoted(row.cells[i].key),
                              ", which is neither the name nor the value"),
                 [&] { return Place(row); });
  }
  return AddValue(row, *roles_[KeyRole::kValue], name, report, content);
}

absl::Status RowParser::ReadWide(const Row& row, ImportReport* report, RowContent& content) {
  if (!group_.empty()) names_.resize(row.cells.size());
  for (size_t i = row.rank_is_label ? 1 : 0; i < row.cells.size(); ++i) {
    const Cell& cell = row.cells[i];
    if (used_[i] || cell.text.empty()) continue;
    if (cell.key.empty()) {
      if (report != nullptr) report->Skip("cells under no name", [&] { return Place(row); });
      continue;
    }
    if (!group_.empty()) names_[i] = absl::StrCat(options_.prefix, group_, cell.key);
    OUTFEED_RETURN_IF_ERROR(
        AddValue(row, i, group_.empty() ? bound_[i]->name : names_[i], report, content));
  }
  return absl::OkStatus();
}

absl::Status RowParser::AddValue(const Row& row, size_t index, std::string_view name,
                                 ImportReport* report, RowContent& content) {
  const Cell& cell = row.cells[index];
  if (IsMissing(cell.text)) return absl::OkStatus();
  Column& column = *bound_[index];
  // Where a format has no decimal commas, a comma can only set thousands apart.
  const bool has_odd_comma = !row.may_have_decimal_commas && absl::StrContains(cell.text, ',') &&
                             !(options_.decimal_mark == '.' && WithoutGrouping(cell.text, '.'));
  const bool is_text = has_odd_comma || (report != nullptr && column.holds_text());
  const std::string_view text = is_text ? "" : Ungrouped(row, cell, false);
  const std::optional<double> value = is_text ? std::nullopt : ParseNumber(text);
  if (!value) {
    MeetText(row, index, report);
    return absl::OkStatus();
  }
  if (checking_ && column.as_counter) SeeCounter(column, *value);
  if (checking_) ++column.numbers;
  if (const auto conflict = decimal_mark_.Check(text, *value, row.line)) {
    return Error(row,
                 absl::StrCat(Quoted(cell.key), " is ", Quoted(cell.text), ", but ", *conflict));
  }
  if (const auto fault = FaultOfName(name)) return Error(row, *fault);
  content.values.push_back({name, *value});
  return absl::OkStatus();
}

void RowParser::MeetText(const Row& row, size_t index, ImportReport* report) {
  Column& column = *bound_[index];
  const auto damage = [&] {
    return Error(row, absl::StrCat(Quoted(column.key), " is ", Quoted(row.cells[index].text),
                                   ", which is not a number"));
  };
  if (report == nullptr) {
    if (column.texts++ > 0) return;
    column.first_text = damage();
    with_text_.push_back(&column);
  } else if (column.holds_text()) {
    report->Skip(absl::StrCat("cells under ", Quoted(column.key), ", which holds text"),
                 [&] { return absl::StrCat(Place(row), ": ", Quoted(row.cells[index].text)); });
  } else {
    report->Skip("damaged cells", [&] { return std::string(damage().message()); });
  }
}

}  // namespace outfeed::logs
