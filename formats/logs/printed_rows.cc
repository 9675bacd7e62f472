#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "formats/line_reader.h"
#include "formats/logs/cell_values.h"
#include "formats/logs/printed_line.h"
#include "formats/logs/row_source.h"
#include "formats/number.h"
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

// NumPy 2 prints np.float64(0.8), and PyTorch tensor(0.8).
std::string_view Unwrapped(std::string_view value) {
  const size_t open = value.find('(');
  if (open == kNowhere || !value.ends_with(')') || ParseNumber(value)) return value;
  return value.substr(open + 1, value.size() - open - 2);
}

class PrintedRows : public RowSource {
 public:
  PrintedRows(InputFile file, const LogOptions& options, bool needs_counter)
      : lines_(std::move(file), TextOptions::ForLog(options.growing)),
        growing_(options.growing),
        needs_counter_(needs_counter),
        names_(options.names),
        step_column_(options.step_column) {}

  absl::StatusOr<bool> Next(Row& row) override {
    while (rest_.empty()) {
      if (!lines_.Next()) {
        OUTFEED_RETURN_IF_ERROR(lines_.status());
        return false;
      }
      rest_ = Trim(lines_.line());
    }
    row.Reset(lines_.line_number());
    if (IsEvalLine(rest_.substr(0, rest_.find('\r')))) {
      row.damage = ReadEvaluation(std::exchange(rest_, ""), row);
    } else {
      ReadValues(row);
    }
    if (!row.damage.ok() && !lines_.line_is_complete()) row.end = Row::End::kCutOff;
    return true;
  }

  bool can_grow() const override { return growing_; }
  int64_t stored_bytes_read() const override { return lines_.stored_bytes_read(); }
  std::string_view format_name() const override {
    if (has_other_lines_ || (!has_losses_ && evaluations_ == 0)) return "printed output";
    if (evaluations_ == 0) return "loss file";
    return has_losses_ ? "loss and eval file" : "eval file";
  }

 private:
  // Of what a job has printed over with carriage returns, the last at each step counts.
  PrintedLine ReadNextShown() {
    const auto consume = [&](std::string_view& text) {
      const std::string_view part = text.substr(0, text.find('\r'));
      text.remove_prefix(std::min(part.size() + 1, text.size()));
      return ReadPrintedLine(part, step_column_);
    };
    PrintedLine read = consume(rest_);
    for (std::string_view ahead = rest_; !ahead.empty(); rest_ = ahead) {
      PrintedLine next = consume(ahead);
      const bool moves_on = next.step != read.step || next.epoch != read.epoch;
      if (moves_on && read.has_counter && !read.values.empty()) break;
      read = std::move(next);
    }
    return read;
  }

  void ReadValues(Row& row) {
    PrintedLine read = ReadNextShown();
    if (read.is_heading) heading_ = read.epoch;
    if (!heading_.empty() && read.fits_heading()) {
      read.epoch = heading_;
      read.has_counter = true;
    }
    // A program ends its lines, so one that stops before the values of the last has lost them.
    const bool stops_short =
        read.values.size() < printed_.values.size() &&
        std::ranges::equal(read.values, std::span(printed_.values).first(read.values.size()), {},
                           &PrintedLine::Value::name, &PrintedLine::Value::name);
    if (read.values.empty() || (needs_counter_ && !read.has_counter)) {
      row.skipped = needs_counter_ ? "lines without both a step or an epoch and a named number"
                                   : "lines without a named number";
      return;
    }
    if (!lines_.line_is_complete() && rest_.empty())
      row.end = stops_short ? Row::End::kCutOff : Row::End::kOpen;
    printed_ = std::move(read);
    (printed_.is_of_loss_file ? has_losses_ : has_other_lines_) = true;
    if (printed_.is_of_loss_file) row.form = Row::Form::kStepWithinEpoch;
    if (printed_.is_evaluation || (printed_.has_counter && printed_.step.empty())) {
      row.form = Row::Form::kAfterTraining;
    }
    row.unread = printed_.unread;
    row.rank_is_label = !printed_.rank.empty();
    row.steps_in_epoch = ParseWhole(printed_.total).value_or(0);
    const std::string_view step_key =
        step_column_.empty() ? std::string_view("step") : step_column_;
    for (const Cell& cell : {Cell{"rank", printed_.rank}, Cell{"wall_time", printed_.time},
                             Cell{"epoch", printed_.epoch}, Cell{step_key, printed_.step}}) {
      if (!cell.text.empty()) row.cells.push_back(cell);
    }
    for (const auto& [name, number] : printed_.values) row.cells.push_back({name, number});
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
    row.note = "an eval file has no steps, so its lines are numbered from 1";
    if (keys_.empty()) {
      for (size_t i = 1; i <= values.size(); ++i) keys_.push_back(absl::StrCat("eval/", i));
      if (values.size() == 1) keys_[0] = "eval/auc";
      row.note =
          "an eval file has neither steps nor names, so its lines are numbered from 1, a lone "
          "value is taken as eval/auc and several as eval/1, eval/2...; --name gives them other "
          "names";
    }
    row.cells.push_back({"step", number_});
    row.cells.push_back({"wall_time", Trim(line.substr(0, line.find("===")))});
    for (size_t i = 0; i < values.size(); ++i) row.cells.push_back({keys_[i], values[i]});
    row.cells.push_back({"eval_time", Trim(seconds)});
    return absl::OkStatus();
  }

  LineReader lines_;
  const bool growing_;
  const bool needs_counter_;
  const std::vector<std::string> names_;
  const std::string step_column_;
  // Of the current line.
  std::string_view rest_;
  std::string heading_;
  // The latest line that became a row.
  PrintedLine printed_;
  bool has_losses_ = false;
  bool has_other_lines_ = false;
  int64_t evaluations_ = 0;
  std::string number_;
  std::vector<std::string> keys_;
};

}  // namespace

bool IsEvalLine(std::string_view line) {
  return Find(line, "evalcallback model.eval()") != kNowhere;
}

std::unique_ptr<RowSource> OpenPrintedRows(InputFile file, const LogOptions& options,
                                           bool needs_counter) {
  return std::make_unique<PrintedRows>(std::move(file), options, needs_counter);
}

}  // namespace outfeed::logs
