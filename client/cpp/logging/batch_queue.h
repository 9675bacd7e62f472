#ifndef OUTFEED_CLIENT_CPP_LOGGING_BATCH_QUEUE_H_
#define OUTFEED_CLIENT_CPP_LOGGING_BATCH_QUEUE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/base/warner.h"
#include "client/cpp/logging/batch_builder.h"
#include "client/cpp/logging/budget.h"
#include "client/cpp/logging/description.h"
#include "client/cpp/logging/run_options.h"
#include "client/cpp/logging/tally.h"
#include "outfeed/v1/batch.pb.h"

namespace outfeed {

// Where logging calls leave their data, to be taken as numbered batches. Any thread may add. At a
// limit of the budget it waits while room is being made, and otherwise its data is dropped and
// counted.
class BatchQueue {
 public:
  struct Item {
    std::unique_ptr<v1::Batch> batch;
    size_t bytes = 0;
    // All that this batch and the earlier ones hold, or report as dropped.
    Tally logged;
  };

  // `last_step` is what a step that is left out follows; `first_step` serves if there is none.
  BatchQueue(int64_t first_step, std::optional<int64_t> last_step, Budget& budget, Warner& warner);

  void AddRow(std::span<const Scalar> values, const LogOptions& options);
  // At the latest step, without moving it.
  void AddSystemRow(std::span<const Scalar> values);
  // These fill in the record's name, step and order. `name` must be valid.
  void AddTensor(std::string_view name, std::optional<int64_t> step, v1::TensorRecord record);
  // Gives the step, for further records of the same call.
  int64_t AddEvaluation(std::string_view name, std::optional<int64_t> step,
                        v1::EvaluationRecord record);
  void AddConfig(Json::Members config, const std::vector<std::string>& tags);
  void SetRules(std::string json);
  // Makes a gap of what cannot be logged under `name`, and warns of it.
  void Refuse(std::string_view name, Tally refused, std::string_view fault);

  // Adds the config, tags and rules again, whatever the limits. If it is closed, it gives them
  // instead.
  std::optional<v1::Batch> DescribeAgain();

  // Ends the open batch, and returns the number of the last one.
  uint64_t Cut();
  // The same, and refuses all further data. Gives nothing if it cannot get at the open batch, as
  // when a signal handler has interrupted this very thread in the middle of adding.
  std::optional<uint64_t> Close();

  // Waits for a batch: a full one, or under light load one every few dozen milliseconds. Gives
  // nothing once the queue is closed and empty.
  std::optional<Item> Take();
  // Gives whatever there is now.
  std::optional<Item> TryTake();
  // Gives the item's bytes back to the budget, and its columns to a later batch.
  void Recycle(Item item);

  // These take no lock, so they also serve in a forked child.
  bool closed() const { return closed_; }
  std::optional<int64_t> last_step() const;
  // How many logging calls have lost data.
  uint64_t drop_count() const { return drop_count_; }
  // Whether data was dropped at a limit that no batch tells of yet.
  bool has_unreported_drops() const { return has_unreported_drops_; }
  // Includes what was dropped or refused.
  Tally logged() const { return {points_, tensors_, evaluations_}; }

 private:
  // Calls `add` under the lock, and tells it whether there is room for `bytes`. If not, `records`
  // are counted as dropped. The step moves either way.
  void Add(size_t bytes, Tally records, absl::FunctionRef<void(bool fits)> add);
  // Returns whether there is room now.
  bool AwaitRoom(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountLogged(Tally records) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountDropped(Tally records, std::string_view reason) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Otherwise what is refused may be held back, to share a gap with more.
  void ReportDropsWithNextBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddValues(std::span<const Scalar> values, BatchBuilder::Row row,
                 absl::FunctionRef<int64_t()> take_step);
  int64_t TakeStep(std::optional<int64_t> step);
  void CutLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<Item> PopLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Budget& budget_;
  Warner& warner_;
  // Written under the lock.
  std::atomic<int64_t> step_;
  std::atomic<bool> step_was_used_;
  std::atomic<uint64_t> drop_count_ = 0;
  std::atomic<uint64_t> points_ = 0, tensors_ = 0, evaluations_ = 0;
  std::atomic<bool> has_unreported_drops_ = false;
  std::atomic<bool> closed_ = false;

  absl::Mutex mutex_;
  // Not a Condition, which every logging call would have to evaluate as it unlocks.
  absl::CondVar changed_;
  // The budget's counts change without a word, so this is only slept on.
  absl::CondVar room_;
  Description description_ ABSL_GUARDED_BY(mutex_);
  BatchBuilder builder_ ABSL_GUARDED_BY(mutex_);
  // Memory that has been touched before costs a logging call no page faults.
  std::vector<std::unique_ptr<v1::ScalarRows>> spare_columns_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::Dropped> dropped_ ABSL_GUARDED_BY(mutex_);
  std::deque<Item> items_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_order_ ABSL_GUARDED_BY(mutex_) = 1;
  uint64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time last_cut_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time next_drop_report_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Duration drop_notice_interval_ ABSL_GUARDED_BY(mutex_) = absl::Milliseconds(100);
  // A wait for room was in vain, so there is none until the backlog has halved.
  bool stalled_ ABSL_GUARDED_BY(mutex_) = false;
  bool drained_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_BATCH_QUEUE_H_
