#include "formats/logs/text_form.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/line_reader.h"
#include "formats/logs/cell_values.h"
#include "formats/logs/mlflow.h"
#include "formats/logs/printed_line.h"
#include "formats/number.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

// A job may print its settings, or its source, before its first step.
constexpr int kLinesToJudgeBy = 20'000;
constexpr int kVotesToWin = 100;
constexpr size_t kMaxJudgedBytes = 1 << 20;

bool IsHeader(std::string_view line) {
  if (line.find_first_of(",;\t") == std::string_view::npos) return false;
  for (std::string_view key : absl::StrSplit(line, absl::ByAnyChar(",;\t\""))) {
    const KeyRole::Kind kind = RoleOfKey(key).kind;
    if (kind == KeyRole::kStep || kind == KeyRole::kEpoch) return true;
  }
  return false;
}

bool IsTitle(std::string_view line) {
  const std::vector<std::string_view> words = absl::StrSplit(line, ' ');
  return !absl::ascii_isdigit(line[0]) && !IsHeader(line) &&
         std::ranges::none_of(words,
                              [](auto word) { return RoleOfKey(word).kind == KeyRole::kStep; });
}

bool IsRowOfNumbers(std::string_view line) {
  const auto share = [&](std::string_view separators) {
    const std::vector<std::string_view> fields =
        absl::StrSplit(line, absl::ByAnyChar(separators), absl::SkipWhitespace());
    return std::ranges::count_if(fields, LooksLikeNumber) / std::max<double>(fields.size(), 1);
  };
  return share(",;\t|\"") >= 0.5 || share(" \t") == 1;
}

// A title may begin with a bracket too: "[INFO] ...".
bool BeginsJson(std::string_view line) {
  if (absl::ConsumePrefix(&line, "[")) line = absl::StripLeadingAsciiWhitespace(line);
  if (!line.empty() && !absl::ConsumePrefix(&line, "{")) return false;
  line = absl::StripLeadingAsciiWhitespace(line);
  return line.empty() || line[0] == '"' || line[0] == '}';
}

// Each line may speak for printed output or for data, since either can have lines of the other.
struct Votes {
  int printed = 0;
  int data = 0;
  // Lines such as "loss: 0.5", which have no step.
  int assignments = 0;
  bool has_heading = false;
  // By the first line that only a table or JSON would have.
  std::optional<TextForm> form;

  void Add(std::string_view line, bool is_first, std::string_view step_name) {
    const bool is_object = line.starts_with('{') && (line.ends_with('}') || line.ends_with("},"));
    if ((is_first || is_object) && BeginsJson(line)) {
      const bool by_line = is_object && !absl::StrContains(line, "\"log_history\"");
      if (!form)
        form = TextForm{LogFormat::kJson, by_line ? JsonLayout::kLines : JsonLayout::kDocument};
      ++data;
    } else if (line.starts_with('"') || BeginsJson(line) || line.size() > kMaxJudgedBytes) {
      data += form || IsRowOfNumbers(line.substr(0, kMaxJudgedBytes)) ? 1 : 0;
      if (!form && IsHeader(line.substr(0, kMaxJudgedBytes))) form = TextForm{LogFormat::kCsv};
    } else if (const PrintedLine read = ReadPrintedLine(line, step_name);
               IsEvalLine(line) || (!read.values.empty() &&
                                    (read.has_counter || (has_heading && read.fits_heading())))) {
      ++printed;
    } else if (read.is_heading) {
      has_heading = true;
    } else if (!form && IsHeader(line)) {
      form = TextForm{LogFormat::kCsv};
      data += is_first ? kVotesToWin : 1;
    } else if (IsRowOfNumbers(line)) {
      ++data;
    } else if (read.has_assignment) {
      ++assignments;
    }
  }
};

}  // namespace

absl::StatusOr<TextForm> RecogniseText(InputFile file, const LogOptions& options) {
  LineReader lines(std::move(file), TextOptions::ForLog(false));
  Votes votes;
  bool blank = true;
  bool has_only_titles = !options.format;
  while (lines.line_number() < kLinesToJudgeBy && votes.printed < kVotesToWin &&
         (votes.data < kVotesToWin || options.format == LogFormat::kPrinted) && lines.Next()) {
    const std::string_view line = absl::StripAsciiWhitespace(lines.line());
    if (line.empty() || line.starts_with("//")) continue;
    if (has_only_titles && IsMlflowLine(line) &&
        (blank || line.find_first_of(",;\t") == line.npos)) {
      return TextForm{.is_mlflow_metric = true};
    }
    has_only_titles &= IsTitle(line);
    votes.Add(line, std::exchange(blank, false), options.step_column);
  }
  OUTFEED_RETURN_IF_ERROR(lines.status());
  if (blank) return absl::OutOfRangeError(absl::StrCat(lines.name(), ": the file is empty"));
  TextForm form = votes.form.value_or(TextForm());
  form.has_counters = votes.printed > 0;
  if (options.format) {
    form.format = *options.format;
  } else if (votes.printed > 0 && votes.printed >= votes.data + (votes.form ? 1 : 0)) {
    form.format = LogFormat::kPrinted;
  } else if (!votes.form && votes.assignments > votes.data) {
    return absl::OutOfRangeError(absl::StrCat(
        lines.name(),
        ": no line has both a step and a value; name the word before the step with --step-column, "
        "or have the lines numbered with --format printed"));
  }
  return form;
}

}  // namespace outfeed::logs
