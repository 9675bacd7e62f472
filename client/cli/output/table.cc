#include "client/cli/output/table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "client/cli/output/terminal.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::cli {

Cell Cell::Exact(double value) { return {std::in_place, Real{value, true}}; }

Cell Cell::Time(int64_t unix_ms, bool show_milliseconds) {
  return {std::in_place, Instant{unix_ms, show_milliseconds}};
}

Cell Cell::Of(std::string text, Json json) {
  return {std::in_place, Both{std::move(text), std::move(json)}};
}

bool Cell::is_number() const {
  return std::holds_alternative<int64_t>(value_) || std::holds_alternative<uint64_t>(value_) ||
         std::holds_alternative<Real>(value_);
}

std::string Cell::ToText() const {
  if (const auto* whole = std::get_if<int64_t>(&value_)) return absl::StrCat(*whole);
  if (const auto* whole = std::get_if<uint64_t>(&value_)) return absl::StrCat(*whole);
  if (const auto* real = std::get_if<Real>(&value_)) {
    if (std::isnan(real->value)) return "nan";
    if (!real->exact) return absl::StrCat(real->value);
    char digits[32];
    return {digits, std::to_chars(digits, std::end(digits), real->value).ptr};
  }
  if (const auto* instant = std::get_if<Instant>(&value_)) {
    return absl::FormatTime(
        instant->show_milliseconds ? "%Y-%m-%d %H:%M:%E3S" : "%Y-%m-%d %H:%M:%S",
        absl::FromUnixMillis(instant->unix_ms), absl::UTCTimeZone());
  }
  if (const auto* text = std::get_if<std::string>(&value_)) return Printable(*text);
  if (const auto* both = std::get_if<Both>(&value_)) return Printable(both->text);
  return "-";
}

Json Cell::ToJson() const {
  const auto exact = [this](auto whole) {
    return std::abs(static_cast<double>(whole)) < 0x1p53 ? Json(whole) : Json(ToText());
  };
  if (const auto* whole = std::get_if<int64_t>(&value_)) return exact(*whole);
  if (const auto* whole = std::get_if<uint64_t>(&value_)) return exact(*whole);
  if (const auto* real = std::get_if<Real>(&value_)) return real->value;
  if (const auto* instant = std::get_if<Instant>(&value_)) return Cell(instant->unix_ms).ToJson();
  if (const auto* text = std::get_if<std::string>(&value_)) return *text;
  if (const auto* both = std::get_if<Both>(&value_)) return both->json;
  return {};
}

std::string WordFor(std::string_view enum_name, std::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(enum_name, prefix));
}

void Table::Flush() {
  if (rows_.empty()) return;
  if (format_ == Format::kText) {
    FlushText();
  } else {
    for (const std::vector<Cell>& row : rows_) {
      if (format_ == Format::kJsonLines) {
        PrintLine(RowToJson(row).text());
        continue;
      }
      PrintLine(held_line_.empty() ? "[" : held_line_ + ",");
      held_line_ = "  " + RowToJson(row).text();
    }
  }
  printed_rows_ += rows_.size();
  rows_.clear();
}

void Table::Finish(std::string_view notice_if_empty) {
  Flush();
  if (format_ == Format::kJson) PrintLine(empty() ? "[]" : held_line_ + "\n]");
  if (format_ == Format::kText && empty() && !notice_if_empty.empty()) PrintNotice(notice_if_empty);
}

Json Table::ToJson() const {
  std::vector<Json> objects;
  objects.reserve(rows_.size());
  for (const std::vector<Cell>& row : rows_) objects.push_back(RowToJson(row));
  return Json::Array(objects);
}

Json Table::RowToJson(const std::vector<Cell>& row) const {
  Json::Members members;
  members.reserve(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (!columns_[i].key.empty()) members.emplace_back(columns_[i].key, row[i].ToJson());
  }
  return Json::Object(members);
}

void Table::FlushText() {
  std::vector<std::vector<std::string>> lines;
  if (printed_rows_ == 0) {
    std::vector<std::string>& headings = lines.emplace_back();
    for (size_t i = 0; i < columns_.size(); ++i) {
      headings.push_back(Printable(columns_[i].heading));
      layouts_[i].align_right = std::ranges::all_of(
          rows_, [i](const auto& row) { return row[i].is_number() || row[i].is_absent(); });
    }
  }
  for (const std::vector<Cell>& row : rows_) {
    std::vector<std::string>& texts = lines.emplace_back(columns_.size());
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!columns_[i].heading.empty()) texts[i] = row[i].ToText();
    }
  }
  for (const std::vector<std::string>& texts : lines) {
    for (size_t i = 0; i < columns_.size(); ++i) {
      layouts_[i].width = std::max(layouts_[i].width, DisplayWidth(texts[i]));
    }
  }
  for (const std::vector<std::string>& texts : lines) PrintAligned(texts);
}

void Table::PrintAligned(const std::vector<std::string>& texts) const {
  std::string line;
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i].heading.empty()) continue;
    const size_t padding = layouts_[i].width - DisplayWidth(texts[i]);
    const size_t before = layouts_[i].align_right ? padding : 0;
    line.append(before, ' ').append(texts[i]).append(padding - before + 2, ' ');
  }
  PrintLine(absl::StripTrailingAsciiWhitespace(line));
}

}  // namespace outfeed::cli
