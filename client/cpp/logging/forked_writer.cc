#include "client/cpp/logging/forked_writer.h"

#include <utility>

#include "absl/time/clock.h"
#include "client/cpp/logging/identity.h"

namespace outfeed {
namespace {

constexpr absl::Duration kProgressInterval = absl::Milliseconds(250);

}  // namespace

std::unique_ptr<ForkedWriter> ForkedWriter::ChildOf(RunWriter& inherited) {
  WriterSettings settings = inherited.settings();
  settings.writer = DescribeChild(settings.writer);
  auto child = std::make_unique<ForkedWriter>(std::move(settings), inherited.queue().last_step());
  child->shares_parents_run_ = true;
  if (inherited.queue().closed()) child->queue().Close();
  return child;
}

ForkedWriter::ForkedWriter(WriterSettings settings, std::optional<int64_t> last_step)
    : RunWriter(std::move(settings), Sends::kThroughSpool, last_step) {}

void ForkedWriter::OnLogged() {
  if (queue().closed()) return;
  const absl::MutexLock lock(mutex_);
  Commit();
  ReadProgress(kProgressInterval);
}

bool ForkedWriter::StopRequested() {
  const absl::MutexLock lock(mutex_);
  ReadProgress(kProgressInterval);
  return outbox().stop_requested();
}

absl::Status ForkedWriter::Flush(absl::Time deadline) {
  const uint64_t number = queue().Cut();
  {
    const absl::MutexLock lock(mutex_);
    Commit();
  }
  return AwaitDelivery(number, deadline);
}

absl::Status ForkedWriter::Close(const v1::End& end, absl::Time deadline) {
  const std::optional<uint64_t> number = queue().Close();
  if (!number || !TryLockForASecond(mutex_))
    return absl::AbortedError("a logging call is under way");
  if (!outbox().state().end && (*number > 0 || !shares_parents_run_)) {
    Commit();
    outbox().End(end);
    LeaveSpoolForOthers();
  }
  mutex_.unlock();
  return AwaitDelivery(*number, deadline);
}

void ForkedWriter::Commit() {
  while (std::optional<BatchQueue::Item> item = queue().TryTake()) Pack(*std::move(item));
  if (outbox().state().end) return;
  if (!outbox().FirstUnspooled()) return UpdateTally();
  SpoolUpTo(absl::InfiniteFuture()).IgnoreError();
  has_spool_ |= spool().is_open();
}

void ForkedWriter::ReadProgress(absl::Duration max_age) {
  const absl::Time now = absl::Now();
  if (absl::AbsDuration(now - progress_read_) < max_age) return;
  progress_read_ = now;
  v1::IngestResponse progress = folder().ReadProgress();
  const Outbox::State state = outbox().state();
  if (has_spool_ && state.end && absl::IsNotFound(folder().ReadHeader().status())) {
    progress.set_durable_number(state.last_number);  // It is removed once all is delivered.
  }
  // A child that logs nothing would never hear of a stop through its own spool.
  if (shares_parents_run_) {
    v1::Writer rank;
    rank.set_id(settings().writer.parent_id());
    const v1::IngestResponse of_rank = SpoolFolder::Of(settings().spool_root, rank).ReadProgress();
    if (!of_rank.run_id().empty()) progress.clear_stop();
    if (of_rank.has_stop()) *progress.mutable_stop() = of_rank.stop();
  }
  outbox().OnResponse(progress);
  if (!state.end) TrimSpool(progress.durable_number());
}

absl::Status ForkedWriter::AwaitDelivery(uint64_t number, absl::Time deadline) {
  // With no parent to deliver, there is nothing to wait for.
  if (settings().writer.parent_id().empty()) deadline = absl::InfinitePast();
  while (number > 0) {
    {
      const absl::MutexLock lock(mutex_);
      ReadProgress(absl::ZeroDuration());
    }
    if (outbox().state().progress.durable_number() >= number || absl::Now() >= deadline) break;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return FlushStatus(number);
}

}  // namespace outfeed
