#include "client/cpp/logging/batch_queue.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/base/process.h"
#include "client/cpp/logging/endings/signals.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed {
namespace {

// The least time between two batches that are not full.
constexpr absl::Duration kBatchInterval = absl::Milliseconds(50);
// How long the first value after a quiet spell waits for the rest of its step.
constexpr absl::Duration kLinger = absl::Milliseconds(2);
constexpr absl::Duration kLongestDropNoticeInterval = absl::Minutes(10);
// Each report makes a gap, and a value may be refused at every step.
constexpr absl::Duration kRefusalReportInterval = absl::Minutes(1);
// What a server or a disk that hangs can cost a job.
constexpr absl::Duration kLongestWaitForRoom = absl::Seconds(5);
constexpr size_t kMaxReasonBytes = 2048;
// Longer calls are split, to keep a batch within the server's limits.
constexpr size_t kMaxRowValues = 1 << 16;
constexpr size_t kRecordBytes = 256;
// Spare columns take up to 2 MiB each, which is to be a small part of the memory limit.
constexpr size_t kMemoryBytesPerSpare = 32 << 20;

int64_t NowMs() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

std::string NotLogged(std::string_view name, std::string_view fault) {
  return ToUtf8(absl::StrCat(Quoted(name), " is not logged: ", fault));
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
          if (!fits || builder_.AddRow(part, row)) return;
          all_valid = false;
          for (const Scalar& scalar : part) {
            if (const absl::Status fault = CheckSeriesName(scalar.name); !fault.ok()) {
              CountDropped({.points = 1}, NotLogged(scalar.name, fault.message()));
            }
          }
        });
  }
  if (all_valid) return;
  for (const Scalar& scalar : values) {
    if (const absl::Status fault = CheckSeriesName(scalar.name); !fault.ok()) {
      warner_.OnceFor(scalar.name, NotLogged(scalar.name, fault.message()));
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

void BatchQueue::AddConfig(Json::Members config, const std::vector<std::string>& tags) {
  std::erase_if(config, [this](const auto& member) {
    const size_t bytes = ConfigBytes(member);
    if (bytes <= kConfigLimitBytes) return false;
    Refuse(
        member.first, {},
        absl::StrCat("it has ", bytes, " bytes, and a whole config may have ", kConfigLimitBytes));
    return true;
  });
  if (config.empty() && tags.empty()) return;
  const int64_t time_ms = NowMs();
  const v1::Batch update = ConfigBatch(config, tags, time_ms);
  const size_t bytes = kRecordBytes + update.ByteSizeLong();
  Add(bytes, {}, [&](bool fits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    description_.AddConfig(config, tags, time_ms);
    if (fits) builder_.Extend(bytes).MergeFrom(update);
  });
}

void BatchQueue::SetRules(std::string json) {
  const size_t bytes = kRecordBytes + json.size();
  Add(bytes, {}, [&](bool fits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    description_.SetRules(json);
    if (fits) builder_.Extend(bytes).set_rules_json(std::move(json));
  });
}

void BatchQueue::Refuse(std::string_view name, Tally refused, std::string_view fault) {
  const std::string reason = NotLogged(name, fault);
  if (const absl::MutexLock lock(mutex_); !drained_) {
    CountLogged(refused);
    CountDropped(refused, reason);
  }
  warner_.OnceFor(name, reason);
}

std::optional<v1::Batch> BatchQueue::DescribeAgain() {
  const absl::MutexLock lock(mutex_);
  v1::Batch batch = description_.ToBatch();
  const size_t bytes = batch.ByteSizeLong();
  if (bytes == 0) return std::nullopt;
  if (drained_) return batch;
  builder_.Extend(bytes).MergeFrom(batch);
  CutLocked();
  return std::nullopt;
}

void BatchQueue::Add(size_t bytes, Tally records, absl::FunctionRef<void(bool fits)> add) {
  const auto ignore = [this] {
    HaltIfDying();
    warner_.Once("closed", "what is logged after Close is ignored");
  };
  if (closed_) return ignore();
  absl::ReleasableMutexLock lock(mutex_);
  const bool fits = (budget_.FitsMemory(bytes) && budget_.FitsSpool(bytes)) || AwaitRoom(bytes);
  if (drained_) {
    lock.Release();
    return ignore();
  }
  const bool was_empty = builder_.empty();
  add(fits);
  CountLogged(records);
  if (fits) {
    budget_.open_bytes.store(builder_.bytes(), std::memory_order_relaxed);
    if (builder_.full()) {
      CutLocked();
    } else if (was_empty) {
      changed_.Signal();
    }
    return;
  }

  const bool fits_memory = budget_.SpoolIsTighter();
  const std::string reason = absl::StrCat(
      "the client's ", fits_memory ? "spool" : "memory", " limit of ",
      fits_memory ? budget_.max_spool_bytes : budget_.max_memory_bytes, " bytes was reached");
  CountDropped(records, reason);
  has_unreported_drops_ = true;
  ReportDropsWithNextBatch();
  lock.Release();
  warner_.Once("dropped",
               absl::StrCat(reason, ", so new data is dropped until the server catches up; raise ",
                            fits_memory ? "OUTFEED_MAX_SPOOL_BYTES" : "OUTFEED_MAX_MEMORY_BYTES"));
}

bool BatchQueue::AwaitRoom(size_t bytes) {
  const auto start = std::chrono::steady_clock::now();
  while (!stalled_ && !drained_ && budget_.WillFit(bytes)) {
    if (!builder_.empty()) CutLocked();
    room_.WaitWithTimeout(&mutex_, absl::Microseconds(500));
    if (budget_.FitsMemory(bytes) && budget_.FitsSpool(bytes)) return true;
    stalled_ |= absl::FromChrono(std::chrono::steady_clock::now() - start) > kLongestWaitForRoom;
  }
  return false;
}

void BatchQueue::CountLogged(Tally records) {
  // The lock is held, which spares each call an atomic addition.
  const auto count = [](std::atomic<uint64_t>& total, uint64_t more) {
    total.store(total.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
  };
  count(points_, records.points);
  count(tensors_, records.tensors);
  count(evaluations_, records.evaluations);
}

void BatchQueue::CountDropped(Tally records, std::string_view reason) {
  ++drop_count_;
  if (!dropped_) {
    dropped_.emplace();
    changed_.Signal();
  }
  records.AddTo(*dropped_);
  std::string& reasons = *dropped_->mutable_reason();
  if (reasons.size() < kMaxReasonBytes && !absl::StrContains(reasons, reason)) {
    absl::StrAppend(&reasons, reasons.empty() ? "" : "; ", reason);
  }
}

void BatchQueue::ReportDropsWithNextBatch() {
  if (std::exchange(next_drop_report_, absl::InfinitePast()) != absl::InfinitePast())
    changed_.Signal();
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
  ReportDropsWithNextBatch();
  CutLocked();
  return last_number_;
}

std::optional<uint64_t> BatchQueue::Close() {
  closed_ = true;
  if (!TryLockForASecond(mutex_)) return std::nullopt;
  ReportDropsWithNextBatch();
  CutLocked();
  drained_ = true;
  changed_.Signal();
  const uint64_t last_number = last_number_;
  mutex_.unlock();
  return last_number;
}

void BatchQueue::CutLocked() {
  const absl::Time now = absl::Now();
  const bool reports_drops = dropped_ && now >= next_drop_report_;
  if (builder_.empty() && !reports_drops) return;
  Item item = {.bytes = builder_.bytes(), .logged = logged()};
  if (spare_columns_.empty()) spare_columns_.emplace_back();
  item.batch = builder_.Finish(std::move(spare_columns_.back()));
  spare_columns_.pop_back();
  item.batch->set_number(++last_number_);
  if (reports_drops) {
    *item.batch->mutable_dropped() = *std::exchange(dropped_, std::nullopt);
    has_unreported_drops_ = false;
    next_drop_report_ = now + kRefusalReportInterval;
  } else if (dropped_) {
    item.logged =
        item.logged - Tally{dropped_->points(), dropped_->tensors(), dropped_->evaluations()};
  }
  budget_.queued_bytes += item.bytes;
  budget_.open_bytes = 0;
  items_.push_back(std::move(item));
  last_cut_ = now;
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
    const absl::Time due =
        std::max(*first_seen + kLinger,
                 only_drops ? std::max(last_cut_ + drop_notice_interval_, next_drop_report_)
                            : last_cut_ + kBatchInterval);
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
  ReportDropsWithNextBatch();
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
  if (budget_.HasRoomForRawTensor(0)) stalled_ = false;
  const size_t most = std::clamp<size_t>(budget_.max_memory_bytes / kMemoryBytesPerSpare, 1, 8);
  if (columns != nullptr && spare_columns_.size() < most)
    spare_columns_.push_back(std::move(columns));
}

}  // namespace outfeed
