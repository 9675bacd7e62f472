#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/epoch_steps.h"
#include "formats/logs/row_parser.h"
#include "formats/logs/row_source.h"
#include "formats/logs/step_order.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

constexpr size_t kCellsBetweenReports = 1 << 15;

absl::Status ReadAnewError() { return absl::AbortedError("the log must be read anew"); }

// One reading of the rows.
struct Pass {
  std::unique_ptr<RowSource> source;
  int64_t rows = 0;
  int64_t data_rows = 0;
  // Of the latest row of training.
  std::optional<int64_t> step;
  int64_t epoch = -1;
};

// What the check has found.
struct Findings {
  Findings(const std::string& file_name, const LogOptions& options)
      : parser(file_name, options), epoch_steps(options.steps_per_epoch) {}

  RowParser parser;
  EpochSteps epoch_steps;
  // At most one of each file.
  absl::flat_hash_set<int64_t> cut_off_rows;
  bool has_values = false;
  bool has_steps = false;
  bool has_epochs = false;
  bool has_fractional_epochs = false;
  // Each row's step, or else its epoch, is above the last one's.
  bool ascends = true;
  std::optional<int64_t> latest;
  absl::Status first_damage;
  absl::Status first_step_past_epoch;
};

// The check reads the rows once to learn what they hold, and again if their steps ever go back.
class RowLog : public LogReader {
 public:
  RowLog(RowOpener open, std::string file_name, LogOptions options, std::string config)
      : open_(std::move(open)),
        file_name_(std::move(file_name)),
        options_(std::move(options)),
        config_(std::move(config)),
        order_(options_.repeats == Repeats::kRestart) {}

  absl::Status Begin() {
    for (Pass* pass : {&checked_, &ordered_, &taken_}) {
      *pass = {};
      OUTFEED_ASSIGN_OR_RETURN(pass->source, open_());
    }
    found_.emplace(file_name_, options_);
    return absl::OkStatus();
  }

  absl::Status Check() override {
    if (std::exchange(checked_before_, true) && !checked_.source->can_grow())
      return ReadAnewError();
    const bool has_given_steps = ordered_.data_rows + taken_.data_rows > 0;
    const auto before = GroundsOfSteps();
    OUTFEED_RETURN_IF_ERROR(CheckRows());
    if (std::optional<std::string> key = found_->parser.BetterStepKey()) {
      if (taken_.rows > 0 || has_given_steps) return ReadAnewError();
      options_.step_column = *std::move(key);
      step_note_ = absl::StrCat("the steps are taken from ", Quoted(options_.step_column),
                                "; --step-column names another column");
      OUTFEED_RETURN_IF_ERROR(Begin());
      OUTFEED_RETURN_IF_ERROR(CheckRows());
    }
    OUTFEED_RETURN_IF_ERROR(FirstFault());
    if (length_used_ && length_used_ != EpochLength()) return ReadAnewError();
    if (!found_->ascends && options_.repeats != Repeats::kKeep)
      OUTFEED_RETURN_IF_ERROR(CheckOrder());
    return has_given_steps && before != GroundsOfSteps() ? ReadAnewError() : absl::OkStatus();
  }

  absl::Status Take(LogSink& sink, ImportReport& report) override {
    while (taken_.rows < checked_.rows) {
      OUTFEED_ASSIGN_OR_RETURN(const bool has_step, ReadOn(taken_, report));
      if (has_step) OUTFEED_RETURN_IF_ERROR(TakeRow(sink, report));
    }
    AddNotes(report);
    return config_.empty() ? absl::OkStatus() : sink.Config(std::exchange(config_, ""));
  }

  std::string_view format_name() const override { return checked_.source->format_name(); }
  std::optional<int64_t> last_epoch_of_fixed_steps() const override {
    return restores_steps() ? std::optional(found_->epoch_steps.first_epoch()) : std::nullopt;
  }

 private:
  bool restores_steps() const { return found_->epoch_steps.within_epoch(); }
  int64_t EpochLength() const {
    return restores_steps() ? found_->epoch_steps.steps_per_epoch() : 0;
  }
  bool epochs_stand_in() const {
    return !found_->has_steps && found_->has_epochs && !found_->has_fractional_epochs;
  }
  // If more rows change these, the earlier ones were taken wrongly.
  std::tuple<bool, bool, std::pair<uint64_t, bool>> GroundsOfSteps() const {
    return {found_->has_steps, epochs_stand_in(), order_.verdict()};
  }

  absl::StatusOr<bool> Next(Pass& pass) {
    cells_ += row_.cells.size() + 1;
    if (cells_ >= kCellsBetweenReports && options_.on_progress) {
      cells_ = 0;
      OUTFEED_RETURN_IF_ERROR(options_.on_progress(pass.source->stored_bytes_read()));
    }
    OUTFEED_ASSIGN_OR_RETURN(const bool found, pass.source->Next(row_));
    pass.rows += found ? 1 : 0;
    return found;
  }

  bool CountsInEpoch() const {
    return row_.form != Row::Form::kAfterTraining && row_.form != Row::Form::kEpochsDone &&
           content_.step >= 0 && content_.stamp.epoch >= 0 &&
           (!content_.is_exported || options_.steps_per_epoch);
  }

  absl::Status CheckRows() {
    while (true) {
      OUTFEED_ASSIGN_OR_RETURN(const bool found, Next(checked_));
      if (!found) return absl::OkStatus();
      if (!row_.skipped.empty()) continue;
      if (row_.end == Row::End::kCutOff ||
          (row_.end == Row::End::kOpen && found_->parser.LooksCutOff(row_))) {
        found_->cut_off_rows.insert(checked_.rows);
      } else {
        found_->first_damage.Update(CheckRow());
      }
    }
  }

  absl::Status CheckRow() {
    Findings& found = *found_;
    OUTFEED_RETURN_IF_ERROR(row_.damage);
    OUTFEED_RETURN_IF_ERROR(found.parser.Read(row_, nullptr, content_));
    found.has_values |= !content_.values.empty();
    found.has_steps |= content_.step.has_value();
    found.has_epochs |= content_.has_epoch;
    found.has_fractional_epochs |= content_.has_epoch && !content_.whole_epoch;
    const std::optional<int64_t> place = content_.step ? content_.step : content_.whole_epoch;
    if (place && !content_.is_exported) found.ascends &= place > std::exchange(found.latest, place);
    if (!CountsInEpoch()) return absl::OkStatus();
    found.epoch_steps.See(content_.stamp.epoch, *content_.step, row_);
    if (*content_.step > options_.steps_per_epoch.value_or(INT64_MAX)) {
      found.first_step_past_epoch.Update(found.parser.Error(
          row_, absl::StrCat("step ", *content_.step, " of an epoch is past --steps-per-epoch")));
    }
    return absl::OkStatus();
  }

  absl::Status FirstFault() const {
    // What looks like damage may only be a thousands separator.
    OUTFEED_RETURN_IF_ERROR(found_->parser.CheckNumbersAreClear());
    absl::Status damage = found_->first_damage;
    damage.Update(found_->parser.FirstDamagedCell());
    if (!damage.ok() && !options_.skip_damaged) {
      if (!found_->has_values) return damage;
      return {damage.code(), absl::StrCat(damage.message(), "; --skip-damaged imports the rest")};
    }
    if (!options_.step_column.empty() && !found_->has_steps) {
      return absl::OutOfRangeError(
          absl::StrCat(file_name_, ": no row has a step under ", Quoted(options_.step_column)));
    }
    OUTFEED_RETURN_IF_ERROR(found_->parser.CheckSplitKeysAreMet());
    return found_->first_step_past_epoch;
  }

  absl::Status CheckOrder() {
    ImportReport unused;
    while (ordered_.rows < checked_.rows) {
      OUTFEED_ASSIGN_OR_RETURN(const bool has_step, ReadOn(ordered_, unused));
      if (!has_step || content_.is_exported) continue;
      order_.See(ordered_.rows, content_.stamp, content_.values,
                 found_->parser.Labels(row_, content_.stamp.step),
                 [&] { return found_->parser.Place(row_); });
    }
    return order_.Check();
  }

  std::optional<int64_t> StepOfRow(Pass& pass) {
    if (epochs_stand_in()) return content_.whole_epoch;
    if (!found_->has_steps) return pass.data_rows;
    if (row_.form == Row::Form::kAfterTraining) {
      const bool counts_in_epoch = restores_steps() && content_.has_epoch;
      return content_.step && !counts_in_epoch ? content_.step : pass.step;
    }
    // An epoch's summary may have no step of its own.
    if (!content_.step) {
      return content_.has_epoch && content_.stamp.epoch == pass.epoch ? pass.step : std::nullopt;
    }
    pass.step = content_.step;
    pass.epoch = content_.stamp.epoch;
    if (!CountsInEpoch()) return pass.step;
    if (pass.epoch > found_->epoch_steps.first_epoch()) length_used_ = EpochLength();
    if (restores_steps()) pass.step = found_->epoch_steps.Global(pass.epoch, *content_.step);
    return pass.step;
  }

  // Reads a row that has been checked into `content_`. False if it gives nothing.
  absl::StatusOr<bool> ReadOn(Pass& pass, ImportReport& report) {
    OUTFEED_ASSIGN_OR_RETURN(const bool found, Next(pass));
    if (!found) return absl::AbortedError(absl::StrCat(file_name_, " shrank while it was read"));
    const auto place = [&] { return found_->parser.Place(row_); };
    if (found_->cut_off_rows.contains(pass.rows)) {
      report.Skip("last lines that are cut off",
                  [&] { return place() + "; if it is whole, end it with a line break"; });
      return false;
    }
    if (!row_.skipped.empty()) {
      report.Skip(row_.skipped, place);
      return false;
    }
    ++pass.data_rows;
    absl::Status damage =
        row_.damage.ok() ? found_->parser.Read(row_, &report, content_) : row_.damage;
    if (!damage.ok()) {
      if (!options_.skip_damaged) return damage;
      report.Skip("damaged rows", [&] { return std::string(damage.message()); });
      return false;
    }
    const std::optional<int64_t> step = StepOfRow(pass);
    if (!step)
      report.Skip(found_->has_steps ? "rows without a step" : "rows without an epoch", place);
    content_.stamp.step = step.value_or(0);
    return step.has_value();
  }

  absl::Status TakeRow(LogSink& sink, ImportReport& report) {
    const auto place = [&] { return found_->parser.Place(row_); };
    if (!row_.note.empty()) report.Note(row_.note);
    if (!row_.unread.empty()) {
      report.Skip("parts of lines that are no named number",
                  [&] { return absl::StrCat(place(), ": ", Quoted(row_.unread)); });
    }
    if (row_.end == Row::End::kOpen) {
      report.Note(absl::StrCat(place(),
                               " has no line end, and was taken as whole; for a file that "
                               "is still being written, use --follow"));
    }
    if (order_.has_restart()) {
      std::erase_if(content_.values, [&](const NamedValue& value) {
        if (!order_.Supersedes(taken_.rows, content_.stamp, value.name)) return false;
        report.Skip("values that a restart supersedes", place);
        return true;
      });
    }
    if (content_.values.empty()) return absl::OkStatus();
    return content_.tensor ? sink.Tensor(content_.stamp, content_.values[0].name, *content_.tensor)
                           : sink.Scalars(content_.stamp, content_.values);
  }

  void AddNotes(ImportReport& report) const {
    if (restores_steps() && !found_->epoch_steps.is_length_known()) {
      report.Note(absl::StrCat("an epoch is taken to have ", EpochLength(),
                               " steps, the fewest that the log allows; --steps-per-epoch gives "
                               "another number"));
    }
    if (restores_steps() && !found_->epoch_steps.has_first_epoch()) {
      report.Note("the log begins in a later epoch, and its epochs are taken to count from 1");
    }
    if (found_->has_values && !found_->has_steps) {
      report.Note(absl::StrCat(
          "the log has no steps, so ",
          epochs_stand_in() ? "its epochs stand for them" : "its rows are numbered from 1",
          "; if a column holds them, name it with --step-column"));
    }
    if (!step_note_.empty()) report.Note(step_note_);
    if (const std::optional<std::string> note = order_.Note()) report.Note(*note);
  }

  const RowOpener open_;
  const std::string file_name_;
  // With the step's key, once that has been found.
  LogOptions options_;
  std::string step_note_;
  // Until it has been given.
  std::string config_;

  Pass checked_;
  Pass ordered_;
  Pass taken_;
  Row row_;
  RowContent content_;
  size_t cells_ = 0;

  bool checked_before_ = false;
  std::optional<Findings> found_;
  StepOrder order_;
  // The EpochLength on which a step has rested.
  std::optional<int64_t> length_used_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LogReader>> MakeRowLog(RowOpener open, const std::string& file_name,
                                                      const LogOptions& options,
                                                      std::string config) {
  auto log = std::make_unique<RowLog>(std::move(open), file_name, options, std::move(config));
  OUTFEED_RETURN_IF_ERROR(log->Begin());
  return log;
}

}  // namespace outfeed::logs
