#include "client/cpp/batch_queue.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/text.h"

namespace outfeed {
namespace {

// The least time between two batches that are not full.
constexpr absl::Duration kBatchInterval = absl::Milliseconds(50);
// How long the first value after a quiet spell waits for the rest of its step.
constexpr absl::Duration kLinger = absl::Milliseconds(2);
constexpr absl::Duration kLongestDropNoticeInterval = absl::Minutes(10);
// Longer calls are split, to keep a batch within the server's limits.
constexpr size_t kMaxRowValues = 1 << 16;
constexpr size_t kRecordBytes = 256;
// Spare columns take up to 2 MiB each, which is to be a small part of the memory limit.
constexpr size_t kMemoryBytesPerSpare = 32 << 20;

int64_t NowMs() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

}  // namespace

BatchQueue::BatchQueue(int64_t first_step, std::optional<int64_t> last_step, Budget& budget,
                       Warner& warner)
    : budget_(budget),
      warner_(warner),
      step_(last_step.value_or(first_step)),
      step_was_used_(last_step.has_value()) {}

void BatchQueue::AddRow(std::span<const Scalar> values, const LogOptions& options) {
  BatchBuilder::Row row = {.time_ms = options.time ? absl::ToUnixMillis(*options.time) : NowMs()};
  if (options.epoch.value_or(0) < 0) warner_.Once("epoch", "a negative epoch is left out");
  if (options.count.value_or(0) < 0) warner_.Once("count", "a negative count is taken as 1");
  if (options.epoch >= 0) row.epoch = *options.epoch;
  if (options.count >= 0) row.count = *options.count;
  AddValues(values, row, [&] { return TakeStep(options.step); });
}

void BatchQueue::AddSystemRow(std::span<const Scalar> values) {
  if (!closed_) AddValues(values, {.time_ms = NowMs()}, [this] { return step_.load(); });
}

void BatchQueue::AddValues(std::span<const Scalar> values, BatchBuilder::Row row,
                           absl::FunctionRef<int64_t()> take_step) {
  bool all_valid = true;
  for (size_t begin = 0; begin < values.size(); begin += kMaxRowValues) {
    const auto part = values.subspan(begin, std::min(kMaxRowValues, values.size() - begin));
    Add(BatchBuilder::RowBytes(part.size()), {.points = part.size()},
        [&](bool fits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          if (begin == 0) row.step = take_step();
          row.order = next_order_++;
          if (fits) all_valid &= builder_.AddRow(part, row);
        });
  }
  if (all_valid) return;
  for (const Scalar& scalar : values) {
    if (const absl::Status fault = CheckSeriesName(scalar.name); !fault.ok()) {
      warner_.OnceFor(scalar.name,
                      absl::StrCat(Quoted(scalar.name), " is not logged: ", fault.message()));
    }
  }
}

void BatchQueue::AddTensor(std::string_view name, std::optional<int64_t> step,
                           v1::TensorRecord record) {
  const size_t bytes = kRecordBytes + record.ByteSizeLong();
  Add(bytes, {.tensors = 1}, [&](bool fits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    record.set_step(TakeStep(step));
    if (!fits) return;
    record.set_name_index(*builder_.Intern(name));
    record.set_order(next_order_++);
    builder_.Extend(bytes).mutable_tensors()->Add(std::move(record));
  });
}

int64_t BatchQueue::AddEvaluation(std::string_view name, std::optional<int64_t> step,
                                  v1::EvaluationRecord record) {
  const size_t bytes = kRecordBytes + record.ByteSizeLong();
  Add(bytes, {.evaluations = 1}, [&](bool fits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // The batches of one evaluation share a step, so that they make one point.
    step = step.has_value() ? TakeStep(step) : step_.load(std::memory_order_relaxed);
    if (!fits) return;
    record.set_step(*step);
    record.set_name_index(*builder_.Intern(name));
    builder_.Extend(bytes).mutable_evaluations()->Add(std::move(record));
  });
  return step.value_or(0);
}

void BatchQueue::AddConfig(std::string json, const std::vector<std::string>& tags) {
  size_t bytes = kRecordBytes + json.size();
  for (const std::string& tag : tags) bytes += sizeof(std::string) + tag.size();
  Add(bytes, {}, [&](bool fits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!fits) return;
    v1::Batch& batch = builder_.Extend(bytes);
    for (const std::string& tag : tags) batch.add_tags(ToUtf8(tag));
    v1::ConfigUpdate& update = *batch.add_config_updates();
    update.set_json(std::move(json));
    update.set_time_ms(NowMs());
  });
}

void BatchQueue::SetRules(std::string json) {
  const size_t bytes = kRecordBytes + json.size();
  Add(bytes, {}, [&](bool fits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (fits) builder_.Extend(bytes).set_rules_json(std::move(json));
  });
}

void BatchQueue::Add(size_t bytes, Loss loss, absl::FunctionRef<void(bool fits)> add) {
  const auto refuse = [this] { warner_.Once("closed", "what is logged after Close is ignored"); };
  if (closed_) return refuse();
  absl::ReleasableMutexLock lock(mutex_);
  if (drained_) {
    lock.Release();
    return refuse();
  }
  const bool was_empty = builder_.empty();
  const bool fits_memory = budget_.MemoryBytes() + bytes <= budget_.max_memory_bytes;
  const bool fits = fits_memory && budget_.SpoolBytes() + bytes <= budget_.max_spool_bytes;
  add(fits);
  if (fits) {
    budget_.open_bytes.store(builder_.bytes(), std::memory_order_relaxed);
    if (builder_.full()) {
      CutLocked();
    } else if (was_empty) {
      changed_.Signal();
    }
    return;
  }

  ++drop_count_;
  const bool is_first = !dropped_;
  if (is_first) dropped_.emplace();
  dropped_->set_points(dropped_->points() + loss.points);
  dropped_->set_tensors(dropped_->tensors() + loss.tensors);
  dropped_->set_evaluations(dropped_->evaluations() + loss.evaluations);
  if (!is_first) return;
  const std::string reason = absl::StrCat(
      "the client's ", fits_memory ? "spool" : "memory", " limit of ",
      fits_memory ? budget_.max_spool_bytes : budget_.max_memory_bytes, " bytes was reached");
  dropped_->set_reason(reason);
  changed_.Signal();
  lock.Release();
  warner_.Once("dropped",
               absl::StrCat(reason, ", so new data is dropped until the server catches up; raise ",
                            fits_memory ? "OUTFEED_MAX_SPOOL_BYTES" : "OUTFEED_MAX_MEMORY_BYTES"));
}

int64_t BatchQueue::TakeStep(std::optional<int64_t> step) {
  if (!step) {
    step = step_.load(std::memory_order_relaxed);
    if (step_was_used_ && *step < std::numeric_limits<int64_t>::max()) ++*step;
  }
  step_.store(*step, std::memory_order_relaxed);
  step_was_used_.store(true, std::memory_order_relaxed);
  return *step;
}

std::optional<int64_t> BatchQueue::last_step() const {
  return step_was_used_ ? std::optional(step_.load()) : std::nullopt;
}

uint64_t BatchQueue::Cut() {
  const absl::MutexLock lock(mutex_);
  CutLocked();
  return last_number_;
}

std::optional<uint64_t> BatchQueue::Close() {
  closed_ = true;
  const absl::Time deadline = absl::Now() + absl::Seconds(1);
  while (!mutex_.try_lock()) {
    if (absl::Now() > deadline) return std::nullopt;
    absl::SleepFor(absl::Microseconds(100));
  }
  CutLocked();
  drained_ = true;
  changed_.Signal();
  const uint64_t last_number = last_number_;
  mutex_.unlock();
  return last_number;
}

void BatchQueue::CutLocked() {
  if (builder_.empty() && !dropped_) return;
  Item item = {.bytes = builder_.bytes()};
  if (spare_columns_.empty()) spare_columns_.emplace_back();
  item.batch = builder_.Finish(std::move(spare_columns_.back()));
  spare_columns_.pop_back();
  item.batch->set_number(++last_number_);
  if (dropped_) *item.batch->mutable_dropped() = *std::exchange(dropped_, std::nullopt);
  budget_.queued_bytes += item.bytes;
  budget_.open_bytes = 0;
  items_.push_back(std::move(item));
  last_cut_ = absl::Now();
  changed_.Signal();
}

std::optional<BatchQueue::Item> BatchQueue::Take() {
  const absl::MutexLock lock(mutex_);
  std::optional<absl::Time> first_seen;
  while (items_.empty() && !drained_) {
    if (builder_.empty() && !dropped_) {
      changed_.Wait(&mutex_);
      continue;
    }
    const absl::Time now = absl::Now();
    // The clock may have been set back.
    last_cut_ = std::min(last_cut_, now);
    first_seen = std::min(first_seen.value_or(now), now);
    // A batch that only tells of drops goes past the limits, so those come ever more rarely.
    const bool only_drops = builder_.empty();
    const absl::Time due = std::max(
        *first_seen + kLinger, last_cut_ + (only_drops ? drop_notice_interval_ : kBatchInterval));
    if (now < due) {
      changed_.WaitWithTimeout(&mutex_, due - now);
      continue;
    }
    if (only_drops) {
      drop_notice_interval_ = std::min(2 * drop_notice_interval_, kLongestDropNoticeInterval);
    }
    CutLocked();
  }
  return PopLocked();
}

std::optional<BatchQueue::Item> BatchQueue::TryTake() {
  const absl::MutexLock lock(mutex_);
  const bool notice_is_due = dropped_ && absl::Now() - last_cut_ >= drop_notice_interval_;
  if (notice_is_due) {
    drop_notice_interval_ = std::min(2 * drop_notice_interval_, kLongestDropNoticeInterval);
  }
  if (notice_is_due || !builder_.empty()) CutLocked();
  return PopLocked();
}

std::optional<BatchQueue::Item> BatchQueue::PopLocked() {
  if (items_.empty()) return std::nullopt;
  Item item = std::move(items_.front());
  items_.pop_front();
  return item;
}

void BatchQueue::Recycle(Item item) {
  std::unique_ptr<v1::ScalarRows> columns(item.batch->release_scalars());
  item.batch.reset();
  budget_.queued_bytes -= item.bytes;
  const absl::MutexLock lock(mutex_);
  const size_t most = std::clamp<size_t>(budget_.max_memory_bytes / kMemoryBytesPerSpare, 1, 8);
  if (columns != nullptr && spare_columns_.size() < most)
    spare_columns_.push_back(std::move(columns));
}

}  // namespace outfeed
