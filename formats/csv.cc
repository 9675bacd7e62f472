#include "formats/csv.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Where two split the lines equally well, the earlier wins.
constexpr std::string_view kSeparators = "\t;|, ";
constexpr size_t kSampleLines = 100;
constexpr size_t kSampleBytes = 1 << 18;
constexpr size_t kMaxQuotedBytes = 16 << 20;
constexpr size_t kMaxFields = 1 << 22;

std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  const auto is_plain = [](unsigned char c) { return c > ' ' && c < 0x80; };
  if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) return text;
  do {
    text = absl::StripAsciiWhitespace(text);
  } while (absl::ConsumePrefix(&text, kNoBreakSpace) || absl::ConsumeSuffix(&text, kNoBreakSpace));
  return text;
}

// Moves quoted text from `line` to `field`, and says whether the closing quote was there.
bool ConsumeQuoted(std::string_view& line, std::string& field) {
  while (true) {
    const size_t quote = line.find('"');
    field += line.substr(0, quote);
    if (quote == std::string_view::npos) return false;
    line.remove_prefix(quote + 1);
    if (!absl::ConsumePrefix(&line, "\"")) return true;
    field += '"';
  }
}

// Appends the fields of a line, and says whether it ended outside quotes. With `in_quotes`, the
// line goes on with the last of `fields`.
bool SplitLine(std::string_view line, char separator, bool in_quotes,
               std::vector<std::string>& fields) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  while (fields.size() <= kMaxFields) {
    if (!in_quotes) {
      while (!line.empty() && is_space(line[0]) && (separator != '\t' || line[0] == ' ')) {
        line.remove_prefix(1);
      }
      fields.emplace_back();
      in_quotes = absl::ConsumePrefix(&line, "\"");
    }
    if (std::exchange(in_quotes, false) && !ConsumeQuoted(line, fields.back())) return false;
    const size_t end =
        std::min(line.size(), separator == ' ' ? line.find_first_of(" \t") : line.find(separator));
    fields.back() += Trimmed(line.substr(0, end));
    if (end == line.size()) break;
    line.remove_prefix(end + 1);
  }
  return true;
}

// Zero if the separator leaves the line whole, and otherwise more the more of it is numbers.
double Fitness(std::string_view line, char separator) {
  std::vector<std::string> fields;
  SplitLine(line.substr(0, kSampleBytes), separator, false, fields);
  if (fields.size() == 1) return 0;
  std::erase(fields, "");
  const double numbers = std::ranges::count_if(fields, LooksLikeNumber);
  // Spaces are in any title, so they count only between numbers.
  return (separator == ' ' ? 0 : 1e-3) + numbers / std::max<size_t>(fields.size(), 1);
}

}  // namespace

CsvReader::CsvReader(InputFile file, TextOptions options)
    : lines_(std::move(file), options), options_(options) {
  ChooseSeparator();
}

void CsvReader::ChooseSeparator() {
  if (!ReadAhead()) return;
  if (const std::string& first = ahead_.front().text;
      first.size() == 5 && first.starts_with("sep=")) {
    separator_ = first.back();
    return ahead_.pop_front();
  }
  for (size_t bytes = 0; ahead_.size() < kSampleLines && bytes < kSampleBytes && ReadAhead();) {
    bytes += ahead_.back().text.size();
  }
  double best = 0;
  for (const char candidate : kSeparators) {
    double fitness = 0;
    for (const Line& line : ahead_) fitness += Fitness(line.text, candidate);
    if (fitness > best) {
      best = fitness;
      separator_ = candidate;
    }
  }
}

bool CsvReader::ReadAhead() {
  if (!lines_.Next()) return false;
  ahead_.push_back({std::string(lines_.line()), lines_.line_number(), lines_.line_is_complete()});
  return true;
}

bool CsvReader::Next() {
  while (status_.ok()) {
    const absl::StatusOr<bool> found = ReadRecord();
    status_ = found.status();
    if (!found.value_or(false)) return false;
    record_.width = record_.fields.size();
    while (!record_.fields.empty() && record_.fields.back().empty()) record_.fields.pop_back();
    if (!record_.fields.empty()) return true;
  }
  return false;
}

absl::StatusOr<bool> CsvReader::ReadRecord() {
  if (quoted_bytes_ == 0) record_.fields.clear();
  while (true) {
    const bool in_quotes = quoted_bytes_ > 0;
    if (ahead_.empty() && !ReadAhead()) {
      OUTFEED_RETURN_IF_ERROR(lines_.status());
      if (!in_quotes || options_.growing) return false;
      if (options_.is_log && record_.line_number == lines_.line_number() && !record_.complete) {
        quoted_bytes_ = 0;
        return true;
      }
      return Error("a quote opens here and never closes; the file may be cut off");
    }
    const Line line = std::move(ahead_.front());
    ahead_.pop_front();
    if (!in_quotes) record_.line_number = line.number;
    record_.complete = line.complete;
    record_.ends_with_quote = line.text.ends_with('"');
    const bool closed = SplitLine(line.text, separator(), in_quotes, record_.fields);
    if (record_.fields.size() > kMaxFields) {
      return Error(absl::StrFormat("the row has more than the limit of %d fields", kMaxFields));
    }
    if (closed) {
      quoted_bytes_ = 0;
      return true;
    }
    record_.fields.back() += '\n';
    quoted_bytes_ += line.text.size() + 1;
    if (quoted_bytes_ > kMaxQuotedBytes) {
      return Error(absl::StrFormat("a quote opens here and does not close within %d bytes",
                                   kMaxQuotedBytes));
    }
  }
}

absl::StatusOr<double> CsvReader::Number(size_t column) {
  if (column >= record_.fields.size() || record_.fields[column].empty()) {
    return Error(absl::StrFormat("column %d is empty, where a number is needed", column + 1));
  }
  const std::string& field = record_.fields[column];
  const std::optional<double> value = ParseNumber(field);
  if (!value) {
    return Error(
        absl::StrFormat("column %d is %s, which is not a number", column + 1, Quoted(field)));
  }
  if (const auto conflict = decimal_mark_.Check(field, *value, record_.line_number)) {
    return Error(absl::StrFormat("column %d is %s, but %s", column + 1, Quoted(field), *conflict));
  }
  return *value;
}

}  // namespace outfeed
