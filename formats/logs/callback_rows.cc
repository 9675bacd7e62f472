#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/line_reader.h"
#include "formats/logs/row_source.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view Trim(std::string_view text) { return absl::StripAsciiWhitespace(text); }

// `word` is in lower case.
size_t Find(std::string_view text, std::string_view word) {
  const auto found = std::ranges::search(text, word, {}, absl::ascii_tolower);
  return found.empty() ? kNowhere : found.begin() - text.begin();
}

// A comma between digits may be a decimal one.
size_t EndOfField(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const bool digit_follows = i + 1 < text.size() && absl::ascii_isdigit(text[i + 1]);
    if (text[i] == ';' || (text[i] == ',' && !digit_follows)) return i;
  }
  return text.size();
}

std::string_view ConsumeField(std::string_view& text) {
  const size_t end = EndOfField(text);
  const std::string_view field = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return Trim(field);
}

bool IsLossLine(std::string_view line) {
  const auto is_count = [&](std::string_view key) {
    const std::pair<std::string_view, std::string_view> halves =
        absl::StrSplit(ConsumeField(line), absl::MaxSplits(':', 1));
    return absl::EqualsIgnoreCase(Trim(halves.first), key) && ParseNumber(Trim(halves.second));
  };
  return is_count("epoch") && is_count("step");
}

bool IsEvalLine(std::string_view line) {
  return Find(line, "evalcallback model.eval()") != kNowhere;
}

// NumPy 2 prints np.float64(0.8), and PyTorch tensor(0.8).
std::string_view Unwrapped(std::string_view value) {
  const size_t open = value.find('(');
  if (open == kNowhere || !value.ends_with(')') || ParseNumber(value)) return value;
  return value.substr(open + 1, value.size() - open - 2);
}

class CallbackRows : public RowSource {
 public:
  CallbackRows(InputFile file, const LogOptions& options)
      : lines_(std::move(file), TextOptions::ForLog(options.growing)),
        growing_(options.growing),
        names_(options.names) {}

  absl::StatusOr<bool> Next(Row& row) override {
    std::string_view line;
    while (line.empty()) {
      if (!lines_.Next()) {
        OUTFEED_RETURN_IF_ERROR(lines_.status());
        return false;
      }
      line = Trim(lines_.line());
    }
    row.Reset(lines_.line_number());
    if (IsLossLine(line)) {
      ReadLosses(line, row);
    } else if (IsEvalLine(line)) {
      row.damage = ReadEvaluation(line, row);
    } else {
      row.skipped = "lines that hold neither losses nor an evaluation";
    }
    if (!row.damage.ok() && !lines_.line_is_complete()) row.end = Row::End::kCutOff;
    return true;
  }

  bool can_grow() const override { return growing_; }
  int64_t stored_bytes_read() const override { return lines_.stored_bytes_read(); }
  std::string_view format_name() const override {
    if (evaluations_ == 0) return "loss file";
    return loss_cells_ == 0 ? "eval file" : "loss and eval file";
  }

 private:
  void ReadLosses(std::string_view line, Row& row) {
    row.form = Row::Form::kStepWithinEpoch;
    while (!line.empty() && row.damage.ok()) {
      const std::string_view field = ConsumeField(line);
      const size_t colon = field.rfind(':');
      const std::string_view value = colon == kNowhere ? "" : Trim(field.substr(colon + 1));
      if (value.empty()) {
        row.damage = lines_.Error(absl::StrCat("expected NAME: NUMBER, but found ", Quoted(field)));
      }
      row.cells.push_back({Trim(field.substr(0, colon)), Unwrapped(value)});
    }
    if (!lines_.line_is_complete()) {
      row.end = row.cells.size() < loss_cells_ ? Row::End::kCutOff : Row::End::kOpen;
    }
    loss_cells_ = row.cells.size();
  }

  absl::Status ReadEvaluation(std::string_view line, Row& row) {
    number_ = absl::StrCat(++evaluations_);
    const size_t open = line.find('[', Find(line, "model.eval()"));
    const size_t close = line.rfind(']');
    const size_t label = Find(line, "eval_time");
    std::string_view seconds = label == kNowhere ? "" : Trim(line.substr(label + 9));
    // The original leaves the colon out.
    absl::ConsumePrefix(&seconds, ":");
    const bool has_unit = absl::ConsumeSuffix(&seconds, "s") || absl::ConsumeSuffix(&seconds, "S");
    if (open == kNowhere || close == kNowhere || close < open || !has_unit) {
      return lines_.Error("expected an evaluation such as dict_values([0.8]); eval_time: 12s");
    }
    std::vector<std::string_view> values;
    for (auto list = line.substr(open + 1, close - open - 1); !list.empty();) {
      values.push_back(Unwrapped(ConsumeField(list)));
    }
    if (!names_.empty() && names_.size() != values.size()) {
      return lines_.Error(
          absl::StrCat("the evaluation has ", values.size(), " values; give --name once for each"));
    }
    keys_ = names_;
    if (keys_.empty()) {
      for (size_t i = 1; i <= values.size(); ++i) keys_.push_back(absl::StrCat("eval/", i));
      if (values.size() == 1) keys_[0] = "eval/auc";
      row.note =
          "an eval file does not name its values, so a lone one is taken as eval/auc and "
          "several as eval/1, eval/2...; --name gives them other names";
    }
    row.cells.push_back({"step", number_});
    row.cells.push_back({"wall_time", Trim(line.substr(0, line.find("===")))});
    for (size_t i = 0; i < values.size(); ++i) row.cells.push_back({keys_[i], values[i]});
    row.cells.push_back({"eval_time", Trim(seconds)});
    return absl::OkStatus();
  }

  LineReader lines_;
  const bool growing_;
  const std::vector<std::string> names_;
  // Of the latest loss line.
  size_t loss_cells_ = 0;
  int64_t evaluations_ = 0;
  std::string number_;
  std::vector<std::string> keys_;
};

}  // namespace

bool IsCallbackLine(std::string_view line) { return IsLossLine(line) || IsEvalLine(line); }

std::unique_ptr<RowSource> OpenCallbackRows(InputFile file, const LogOptions& options) {
  return std::make_unique<CallbackRows>(std::move(file), options);
}

}  // namespace outfeed::logs
