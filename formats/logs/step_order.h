#ifndef OUTFEED_FORMATS_LOGS_STEP_ORDER_H_
#define OUTFEED_FORMATS_LOGS_STEP_ORDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "formats/logs/log_sink.h"
#include "formats/logs/restarts.h"
#include "formats/logs/row_source.h"

namespace outfeed::logs {

// Tells why the steps of a text log go back or repeat: the job was restarted, the rows are of
// several things that a column tells apart, or they are merely out of order. For one thread.
//
// A series is redone if it goes back and then forward over the same ground; a lone stray row is
// not. That is a restart if it gives some step a second value.
class StepOrder {
 public:
  // With `always_restart`, any going back is a restart, and nothing is refused.
  explicit StepOrder(bool always_restart) : always_restart_(always_restart) {}

  // To be called for every row, in order. `labels` are as RowParser gives them.
  void See(int64_t row, const Stamp& stamp, std::span<const NamedValue> values,
           std::span<const Cell> labels, absl::FunctionRef<std::string()> place);

  // Fails if the rows so far are ambiguous.
  absl::Status Check() const;

  bool has_restart() const { return redone_ > 0 && (repeats_ || always_restart_); }
  // It changes whenever Supersedes may come to answer otherwise.
  std::pair<uint64_t, bool> verdict() const {
    return has_restart() ? std::pair(redone_, in_order_of_time_) : std::pair<uint64_t, bool>();
  }
  // What was made of it, if there is anything to say.
  std::optional<std::string> Note() const;

  bool Supersedes(int64_t row, const Stamp& stamp, std::string_view name) const;

 private:
  using Labels = std::vector<std::pair<std::string, std::string>>;

  // Where a series went back.
  struct Return {
    int64_t row = 0;
    int64_t step = 0;
    int64_t from_step = 0;
    // The step fell from the row before too.
    bool is_of_log = false;
    std::string place;
    // The key of a label that changed there.
    std::string label;
  };

  struct Series {
    int64_t step = 0;
    std::shared_ptr<const Labels> labels;
    // Until its next step shows whether it is redone.
    std::optional<Return> open_return;
    Restarts restarts;
  };

  // From those of the series to the current row's.
  std::string ChangedLabel(const Series& series) const;
  void Redo(Series& series);

  const bool always_restart_;
  // By name and rank.
  absl::flat_hash_map<std::pair<std::string, uint32_t>, Series> series_;
  std::shared_ptr<const Labels> labels_ = std::make_shared<Labels>();
  // Hashes of the first series and the step of the first million rows.
  absl::flat_hash_set<uint64_t> seen_;
  int64_t step_ = INT64_MIN;
  uint64_t values_ = 0;
  uint64_t redone_ = 0;
  bool repeats_ = false;
  // The log goes back only where a series does, so a restart is one of all series.
  bool in_order_of_time_ = true;
  Restarts restarts_;
  std::string first_return_;
  std::optional<Return> first_redone_;
  std::optional<Return> first_relabelled_;
  // Of a row that has the step of the one before it, and another label.
  std::optional<Return> first_twin_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_STEP_ORDER_H_
