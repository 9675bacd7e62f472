#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/epoch_steps.h"
#include "formats/logs/row_parser.h"
#include "formats/logs/row_source.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

constexpr size_t kCellsBetweenReports = 1 << 15;

class RowLog : public LogReader {
 public:
  RowLog(std::unique_ptr<RowSource> to_check, std::unique_ptr<RowSource> to_take,
         const std::string& file_name, const LogOptions& options)
      : to_check_(std::move(to_check)),
        to_take_(std::move(to_take)),
        file_name_(file_name),
        options_(options),
        parser_(file_name, options),
        epoch_steps_(options.steps_per_epoch) {}

  absl::Status Check() override {
    if (std::exchange(checked_before_, true) && !to_check_->can_grow()) {
      return absl::AbortedError("the log must be read anew");
    }
    while (true) {
      OUTFEED_ASSIGN_OR_RETURN(const bool found, Next(*to_check_));
      if (!found) break;
      ++rows_checked_;
      if (!row_.skipped.empty()) continue;
      if (row_.end == Row::End::kCutOff ||
          (row_.end == Row::End::kOpen && parser_.LooksCutOff(row_))) {
        cut_off_row_ = rows_checked_;
        continue;
      }
      const absl::Status status = CheckRow();
      if (!status.ok() && !options_.skip_damaged) return WithWayOut(status);
    }
    if (!options_.step_column.empty() && !has_steps_) {
      return absl::OutOfRangeError(
          absl::StrCat(file_name_, ": no row has a step under ", Quoted(options_.step_column)));
    }
    if (!has_steps_) OUTFEED_RETURN_IF_ERROR(first_fractional_epoch_);
    OUTFEED_RETURN_IF_ERROR(first_mixed_split_);
    if (restores_steps()) OUTFEED_RETURN_IF_ERROR(first_step_past_epoch_);
    return options_.skip_damaged ? absl::OkStatus() : WithWayOut(parser_.FirstDamagedCell());
  }

  absl::Status Take(LogSink& sink, ImportReport& report) override {
    while (rows_taken_ < rows_checked_) {
      OUTFEED_ASSIGN_OR_RETURN(const bool found, Next(*to_take_));
      if (!found) return absl::AbortedError(absl::StrCat(file_name_, " shrank while it was read"));
      const auto place = [&] { return parser_.Place(row_); };
      if (++rows_taken_ == cut_off_row_) {
        report.Skip("last lines that are cut off",
                    [&] { return place() + "; if it is whole, end it with a line break"; });
      } else if (!row_.skipped.empty()) {
        report.Skip(row_.skipped, place);
      } else {
        OUTFEED_RETURN_IF_ERROR(TakeRow(sink, report));
      }
    }
    if (restores_steps() && !options_.steps_per_epoch) {
      report.Note(
          absl::StrCat("an epoch is taken to have ", epoch_steps_.steps_per_epoch(),
                       " steps, the largest step seen; --steps-per-epoch gives another number"));
    }
    return absl::OkStatus();
  }

  std::string_view format_name() const override {
    return is_mmcv_ ? "mmcv log" : to_check_->format_name();
  }
  std::optional<int64_t> last_epoch_of_fixed_steps() const override {
    return restores_steps() ? std::optional(epoch_steps_.first_epoch()) : std::nullopt;
  }

 private:
  bool restores_steps() const {
    return !epoch_steps_.empty() && (has_losses_ || !epoch_steps_.looks_global());
  }

  // Rows for training and validation must not end up as two points of one series at one step.
  void CheckSplitsStayApart() {
    const auto& [key, text] = content_.unused_split;
    const std::optional<int64_t> step = content_.step ? content_.step : content_.whole_epoch;
    if (!step || text.empty() || !first_mixed_split_.ok() || !options_.split_column.empty()) return;
    for (const NamedValue& value : content_.values) {
      auto& [latest_step, latest_text] = latest_splits_[value.name];
      if (latest_step == *step && !latest_text.empty() && latest_text != text) {
        first_mixed_split_ = parser_.Error(
            row_,
            absl::StrCat(
                "only ", Quoted(key),
                " tells this row from an earlier one of its step; keep them apart with --split-by ",
                Quoted(key)));
      }
      latest_step = *step;
      latest_text = text;
    }
  }

  static absl::Status WithWayOut(const absl::Status& damage) {
    if (damage.ok()) return damage;
    return {damage.code(), absl::StrCat(damage.message(), "; --skip-damaged imports the rest")};
  }

  absl::StatusOr<bool> Next(RowSource& source) {
    cells_ += row_.cells.size() + 1;
    if (cells_ >= kCellsBetweenReports && options_.on_progress) {
      cells_ = 0;
      OUTFEED_RETURN_IF_ERROR(options_.on_progress(source.stored_bytes_read()));
    }
    return source.Next(row_);
  }

  bool CountsInEpoch() const {
    return (content_.step_is_within_epoch || content_.mode == "train") && content_.step &&
           content_.stamp.epoch >= 0;
  }

  absl::Status CheckRow() {
    OUTFEED_RETURN_IF_ERROR(row_.damage);
    OUTFEED_RETURN_IF_ERROR(parser_.Read(row_, nullptr, content_));
    has_steps_ |= content_.step.has_value();
    has_epochs_ |= content_.has_epoch;
    has_losses_ |= content_.step_is_within_epoch;
    is_mmcv_ |= !content_.mode.empty();
    if (content_.has_epoch && !content_.whole_epoch && !has_steps_ &&
        first_fractional_epoch_.ok()) {
      first_fractional_epoch_ = parser_.Error(
          row_,
          "the epoch is not a whole number, and so cannot stand in for the step; name the "
          "column of steps with --step-column");
    }
    CheckSplitsStayApart();
    if (!CountsInEpoch()) return absl::OkStatus();
    epoch_steps_.See(content_.stamp.epoch, *content_.step);
    if (*content_.step > epoch_steps_.steps_per_epoch() && first_step_past_epoch_.ok()) {
      first_step_past_epoch_ = parser_.Error(
          row_, absl::StrCat("step ", *content_.step, " of an epoch is past --steps-per-epoch"));
    }
    return absl::OkStatus();
  }

  std::optional<int64_t> StepOfRow() {
    if (CountsInEpoch() && (content_.step_is_within_epoch || !epoch_steps_.looks_global())) {
      return epoch_steps_.Global(content_.stamp.epoch, *content_.step);
    }
    // The "iter" of mmcv's evaluations is their number of batches.
    if (!content_.mode.empty() && content_.mode != "train") {
      return training_step_ ? training_step_ : content_.whole_epoch.value_or(data_rows_);
    }
    if (has_steps_) return content_.step;
    return has_epochs_ ? content_.whole_epoch : data_rows_;
  }

  absl::Status TakeRow(LogSink& sink, ImportReport& report) {
    ++data_rows_;
    const auto place = [&] { return parser_.Place(row_); };
    absl::Status damage = row_.damage.ok() ? parser_.Read(row_, &report, content_) : row_.damage;
    if (!damage.ok()) {
      if (!options_.skip_damaged) return damage;
      report.Skip("damaged rows", [&] { return std::string(damage.message()); });
      return absl::OkStatus();
    }
    const std::optional<int64_t> step = StepOfRow();
    if (!step) {
      report.Skip(has_steps_ ? "rows without a step" : "rows without an epoch", place);
      return absl::OkStatus();
    }
    if (content_.mode == "train") training_step_ = step;
    if (!row_.note.empty()) report.Note(row_.note);
    if (row_.end == Row::End::kOpen) {
      report.Note(absl::StrCat(place(),
                               " has no line end, and was taken as whole; for a file that "
                               "is still being written, use --follow"));
    }
    content_.stamp.step = *step;
    if (content_.tensor)
      return sink.Tensor(content_.stamp, content_.values[0].name, *content_.tensor);
    return content_.values.empty() ? absl::OkStatus()
                                   : sink.Scalars(content_.stamp, content_.values);
  }

  const std::unique_ptr<RowSource> to_check_;
  const std::unique_ptr<RowSource> to_take_;
  const std::string file_name_;
  const LogOptions options_;
  RowParser parser_;
  Row row_;
  RowContent content_;
  size_t cells_ = 0;

  // What the check has found.
  bool checked_before_ = false;
  int64_t rows_checked_ = 0;
  int64_t cut_off_row_ = 0;
  bool has_steps_ = false;
  bool has_epochs_ = false;
  bool has_losses_ = false;
  bool is_mmcv_ = false;
  EpochSteps epoch_steps_;
  absl::Status first_fractional_epoch_;
  absl::Status first_step_past_epoch_;
  absl::Status first_mixed_split_;
  // By name: the step and the unused split of its latest row.
  absl::flat_hash_map<std::string, std::pair<int64_t, std::string>> latest_splits_;

  int64_t rows_taken_ = 0;
  int64_t data_rows_ = 0;
  std::optional<int64_t> training_step_;
};

}  // namespace

std::unique_ptr<LogReader> MakeRowLog(std::unique_ptr<RowSource> to_check,
                                      std::unique_ptr<RowSource> to_take,
                                      const std::string& file_name, const LogOptions& options) {
  return std::make_unique<RowLog>(std::move(to_check), std::move(to_take), file_name, options);
}

}  // namespace outfeed::logs
