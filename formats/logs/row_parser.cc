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
constexpr std::string_view kModes[] = {"train", "val", "test"};

}  // namespace

RowParser::RowParser(std::string file_name, LogOptions options)
    : file_name_(std::move(file_name)), options_(std::move(options)) {}

std::string RowParser::Place(const Row& row) const {
  return absl::StrCat(file_name_, ":", row.line);
}

absl::Status RowParser::Error(const Row& row, std::string_view cause) const {
  return absl::InvalidArgumentError(absl::StrCat(Place(row), ": ", cause));
}

absl::Status RowParser::FirstDamagedCell() const {
  const auto column = std::ranges::find(with_text_, false, &Column::holds_text);
  return column == with_text_.end() ? absl::OkStatus() : (*column)->first_text;
}

Column& RowParser::ColumnOf(std::string_view key) {
  const auto [place, is_new] = columns_.try_emplace(key);
  if (is_new) {
    place->second = {std::string(key), PlainKey(key), absl::StrCat(options_.prefix, key),
                     RoleOfKey(key, options_.step_column)};
  }
  return place->second;
}

void RowParser::Bind(const Row& row) {
  used_.assign(row.cells.size(), false);
  if (std::ranges::equal(row.cells, bound_, {}, &Cell::key, &Column::key)) return;
  bound_.clear();
  roles_ = {};
  is_tensor_ = false;
  split_.reset();
  for (const Cell& cell : row.cells) {
    Column& column = ColumnOf(cell.key);
    std::optional<size_t>& holder = roles_[column.role.kind];
    if (!holder || column.role.preference < bound_[*holder]->role.preference)
      holder = bound_.size();
    if (!options_.split_column.empty() && column.plain_key == PlainKey(options_.split_column))
      split_ = bound_.size();
    is_tensor_ |= cell.key == kTensorDTypeKey;
    bound_.push_back(&column);
  }
}

bool RowParser::LooksCutOff(const Row& row) {
  if (row.cells.empty()) return false;
  const std::string_view text = row.cells.back().text;
  const Column& column = ColumnOf(row.cells.back().key);
  if (column.numbers > column.texts && !IsMissing(text) && !ParseNumber(text)) return true;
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
  if (report == nullptr && !row.cells.empty()) bound_.back()->lengths.See(row.cells.back().text);
  content.values.clear();
  content = {.stamp = {.rank = options_.rank}, .values = std::move(content.values)};
  const bool is_long = roles_[KeyRole::kName] && (roles_[KeyRole::kValue] || is_tensor_);
  OUTFEED_RETURN_IF_ERROR(ReadStep(row, content));
  ReadEpoch(row, report, content);
  ReadTime(row, is_long, report, content.stamp);
  OUTFEED_RETURN_IF_ERROR(ReadSplit(row, is_long, content));
  return is_long ? ReadLong(row, report, content) : ReadWide(row, report, content);
}

absl::Status RowParser::ReadWhole(const Row& row, const Cell& cell, int64_t lowest, int64_t highest,
                                  int64_t& whole) {
  const std::optional<int64_t> parsed = ParseWhole(cell.text);
  std::optional<std::string> fault;
  if (!parsed || *parsed < lowest || *parsed > highest) {
    fault = lowest == kLowest
                ? "must be a whole number of 64 bits, with no thousands separator"
                : absl::StrCat("must be a whole number from ", lowest, " to ", highest);
  } else {
    whole = *parsed;
    fault = decimal_mark_.Check(cell.text, 0, row.line);
  }
  if (!fault) return absl::OkStatus();
  return Error(row, absl::StrCat(Quoted(cell.key), " is ", Quoted(cell.text), ", but ", *fault));
}

absl::Status RowParser::ReadStep(const Row& row, RowContent& content) {
  const Cell* step = Use(row, KeyRole::kStep);
  content.step_is_within_epoch =
      row.form == Row::Form::kStepWithinEpoch ||
      (options_.steps_per_epoch && step != nullptr && roles_[KeyRole::kEpoch]);
  if (!roles_[KeyRole::kStep] && roles_[KeyRole::kMode] && roles_[KeyRole::kIteration]) {
    for (const std::string_view mode : kModes) {
      if (!absl::EqualsIgnoreCase(
              absl::StripAsciiWhitespace(row.cells[*roles_[KeyRole::kMode]].text), mode))
        continue;
      content.mode = mode;
      Use(row, KeyRole::kMode);
      step = Use(row, KeyRole::kIteration);
    }
  }
  if (step == nullptr) return absl::OkStatus();
  const bool from_one = content.step_is_within_epoch || !content.mode.empty();
  return ReadWhole(row, *step, from_one ? 0 : kLowest, kHighest, content.step.emplace());
}

void RowParser::ReadEpoch(const Row& row, ImportReport* report, RowContent& content) {
  const Cell* cell = Use(row, KeyRole::kEpoch);
  if (cell == nullptr) return;
  const size_t index = *roles_[KeyRole::kEpoch];
  content.whole_epoch = ParseWhole(cell->text);
  const std::optional<double> number = content.whole_epoch ? 0 : ParseNumber(cell->text);
  if (!number) return MeetText(row, index, report);
  // pandas writes nan where there is none.
  if (!(std::abs(*number) < 0x1p53)) return;
  if (report == nullptr) ++bound_[index]->numbers;
  content.has_epoch = true;
  int64_t epoch = content.whole_epoch.value_or(static_cast<int64_t>(std::floor(*number)));
  if (row.form == Row::Form::kEpochsDone && content.whole_epoch && epoch > 0) --epoch;
  content.stamp.epoch = std::max<int64_t>(epoch, -1);
}

void RowParser::ReadTime(const Row& row, bool is_long, ImportReport* report, Stamp& stamp) {
  if (!roles_[KeyRole::kTime]) return;
  const size_t index = *roles_[KeyRole::kTime];
  const std::string_view text = row.cells[index].text;
  const std::string& key = bound_[index]->plain_key;
  const bool is_wall_time = key.starts_with("wall");
  stamp.time_ms = is_long && key == "time_ms" ? ParseWhole(text) : ParseTimeMs(text, is_wall_time);
  // A small number under a key such as "time" is a duration, and so a value like any other.
  if (!stamp.time_ms && !is_wall_time && ParseNumber(text)) return;
  used_[index] = true;
  if (stamp.time_ms || IsMissing(text) || report == nullptr) return;
  report->Skip("times not written as 2026-01-31 14:05:09, whose rows have the file's time instead",
               [&] { return absl::StrCat(Place(row), ": ", Quoted(text)); });
}

absl::Status RowParser::ReadSplit(const Row& row, bool is_long, RowContent& content) {
  // As mmcv names its values for TensorBoard.
  group_ = content.mode.empty() ? "" : absl::StrCat(content.mode, "/");
  const bool by_rank = split_ && split_ == roles_[KeyRole::kRank];
  if (const Cell* rank = is_long || by_rank ? Use(row, KeyRole::kRank) : nullptr) {
    int64_t whole = 0;
    OUTFEED_RETURN_IF_ERROR(ReadWhole(row, *rank, 0, kMaxRank, whole));
    content.stamp.rank = whole;
  }
  // In tables made from TensorBoard, the run is the subfolder.
  const bool by_tag = is_long && bound_[*roles_[KeyRole::kName]]->plain_key == "tag";
  for (const std::optional<size_t> index :
       {by_tag ? roles_[KeyRole::kRun] : std::nullopt, split_}) {
    if (!index || std::exchange(used_[*index], true)) continue;
    const std::string_view text = row.cells[*index].text;
    if (!text.empty() && text != ".") absl::StrAppend(&group_, text, "/");
  }
  for (const KeyRole::Kind role :
       {KeyRole::kRun, KeyRole::kRank, KeyRole::kMode, KeyRole::kSplit}) {
    if (roles_[role] && !used_[*roles_[role]]) content.unused_split = row.cells[*roles_[role]];
  }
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
  std::string& name = names_[0] = absl::StrCat(options_.prefix, group_);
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
  for (size_t i = 0; i < row.cells.size(); ++i) {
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
  const bool is_text = (report != nullptr && column.holds_text()) ||
                       (!row.may_have_decimal_commas && absl::StrContains(cell.text, ','));
  const std::optional<double> value = is_text ? std::nullopt : ParseNumber(cell.text);
  if (!value) {
    MeetText(row, index, report);
    return absl::OkStatus();
  }
  if (report == nullptr) ++column.numbers;
  if (const auto conflict = decimal_mark_.Check(cell.text, *value, row.line)) {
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
