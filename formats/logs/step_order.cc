#include "formats/logs/step_order.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/cell_values.h"
#include "formats/number.h"
#include "formats/text/quote.h"

namespace outfeed::logs {
namespace {

constexpr size_t kMaxRowsRemembered = 1 << 20;
// A table that is sorted by something else goes back at least this often, and a job does not.
constexpr uint64_t kValuesPerReturnOfUnsorted = 20;

}  // namespace

std::string StepOrder::ChangedLabel(const Series& series) const {
  if (series.labels == labels_) return "";
  std::string setting;
  // Both are in order of key.
  for (const auto& [key, text] : *labels_) {
    const auto earlier =
        std::ranges::lower_bound(*series.labels, key, {}, &Labels::value_type::first);
    if (earlier == series.labels->end() || earlier->first != key || earlier->second == text)
      continue;
    if (RoleOfKey(key).kind != KeyRole::kNone || !ParseNumber(text)) return key;
    if (setting.empty()) setting = key;
  }
  return setting;
}

void StepOrder::Redo(Series& series) {
  const Return& back = *series.open_return;
  ++redone_;
  series.restarts.Add({0, back.row}, back.step);
  if (back.is_of_log) restarts_.Add({0, back.row}, back.step);
  if (!first_redone_) first_redone_ = back;
  if (!first_relabelled_ && !back.label.empty()) first_relabelled_ = back;
  series.open_return.reset();
}

void StepOrder::See(int64_t row, const Stamp& stamp, std::span<const NamedValue> values,
                    std::span<const Cell> labels, absl::FunctionRef<std::string()> place) {
  if (values.empty()) return;
  Labels own;
  own.reserve(labels.size());
  for (const Cell& label : labels) own.emplace_back(label.key, label.text);
  std::ranges::sort(own);
  if (own != *labels_) labels_ = std::make_shared<Labels>(std::move(own));

  const int64_t step = stamp.step;
  const bool log_returns = step < std::exchange(step_, step);
  bool a_series_returns = false;
  for (const NamedValue& value : values) {
    const auto [found, is_new] = series_.try_emplace({std::string(value.name), stamp.rank});
    Series& series = found->second;
    const bool moves = is_new || step != series.step;
    if (moves && &value == values.data()) {
      const uint64_t hash = absl::HashOf(value.name, stamp.rank, step);
      repeats_ |=
          seen_.size() < kMaxRowsRemembered ? !seen_.insert(hash).second : seen_.contains(hash);
    }
    if (moves && series.open_return) {
      if (step > series.step && step <= series.open_return->from_step) Redo(series);
      series.open_return.reset();
    }
    if (!moves && !first_twin_) {
      if (std::string label = ChangedLabel(series); !label.empty()) {
        first_twin_ = Return{.place = place(), .label = std::move(label)};
      }
    } else if (!is_new && step < series.step) {
      a_series_returns = true;
      series.open_return =
          Return{row, step, series.step, log_returns, place(), ChangedLabel(series)};
      if (first_return_.empty()) first_return_ = place();
      if (always_restart_) Redo(series);
    }
    series.step = step;
    series.labels = labels_;
  }
  values_ += values.size();
  in_order_of_time_ &= !log_returns || a_series_returns;
}

absl::Status StepOrder::Check() const {
  if (always_restart_) return absl::OkStatus();
  const bool is_unsorted =
      !repeats_ && redone_ > 1 && redone_ * kValuesPerReturnOfUnsorted > values_;
  if (const auto& told = first_twin_ || is_unsorted ? first_twin_ : first_relabelled_) {
    return absl::InvalidArgumentError(absl::StrCat(
        told->place, ": only ", Quoted(told->label),
        " tells this row from an earlier one of its step; keep them apart with --split-by ",
        Quoted(told->label), ", or give --repeats keep or --repeats restart"));
  }
  if (!first_redone_ || repeats_ || is_unsorted) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      first_redone_->place, ": the step goes back from ", first_redone_->from_step, " to ",
      first_redone_->step,
      "; give --repeats restart if the job was restarted there, or --repeats keep if the rows are "
      "only out of order"));
}

std::optional<std::string> StepOrder::Note() const {
  if (has_restart()) {
    return absl::StrCat(first_redone_->place, " goes back to step ", first_redone_->step,
                        ", which is taken as a restart; --repeats keep takes every row, and "
                        "--split-by keeps rows apart by a column");
  }
  if (!repeats_) return std::nullopt;
  return absl::StrCat(first_return_,
                      " goes back to an earlier step, and both values are kept; "
                      "--repeats restart takes that as a restart");
}

bool StepOrder::Supersedes(int64_t row, const Stamp& stamp, std::string_view name) const {
  if (!has_restart()) return false;
  if (in_order_of_time_ && restarts_.Supersede({0, row}, stamp.step)) return true;
  const auto series = series_.find(std::pair(std::string(name), stamp.rank));
  return series != series_.end() && series->second.restarts.Supersede({0, row}, stamp.step);
}

}  // namespace outfeed::logs
