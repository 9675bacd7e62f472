#include "client/cpp/logging/streaming_writer.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/logging/endings/signals.h"
#include "client/cpp/logging/system_monitor.h"
#include "client/cpp/transport/trust.h"

namespace outfeed {
namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(20);
// A healthy server acknowledges a batch sooner, and it then never touches the disk.
constexpr absl::Duration kSpoolDelay = absl::Milliseconds(75);
constexpr absl::Duration kSpoolRetryInterval = absl::Milliseconds(500);
constexpr absl::Duration kDiskSyncInterval = absl::Seconds(5);
// A short break, such as a restart of the server, is not worth a warning.
constexpr absl::Duration kQuietOutage = absl::Seconds(3);
// What closing may take beyond its deadline, to put the rest on a slow disk.
constexpr absl::Duration kSpoolGrace = absl::Seconds(2);
constexpr absl::Duration kThreadGrace = absl::Milliseconds(250);

}  // namespace

absl::StatusOr<std::shared_ptr<StreamingWriter>> StreamingWriter::Start(WriterSettings settings) {
  auto self = std::make_shared<StreamingWriter>(std::move(settings));
  absl::Status status = self->packing_.Start("outfeed-pack", [self] { self->PackBatches(); });
  status.Update(self->spooling_.Start("outfeed-spool", [self] { self->SpoolBatches(); }));
  status.Update(self->sending_.Start("outfeed-send", [self] { self->SendBatches(); }));
  status.Update(self->uploading_.Start("outfeed-upload", [self] { self->uploader_.Run(); }));
  status.Update(self->sampling_.Start("outfeed-system", [self] { self->SampleAndSync(); }));
  if (status.ok()) return self;
  v1::End end;
  end.set_outcome(v1::OUTCOME_FAILED);
  end.set_message(status.message());
  self->Close(end, absl::Now()).IgnoreError();
  return status;
}

StreamingWriter::StreamingWriter(WriterSettings settings)
    : RunWriter(std::move(settings), Sends::kItself, std::nullopt),
      connection_(this->settings().endpoint, kConnectTimeout),
      sender_(connection_),
      uploader_(this->settings().spool_root, this->settings().MakeHeader(), connection_, warner()) {
}

void StreamingWriter::PackBatches() {
  while (std::optional<BatchQueue::Item> item = queue().Take()) {
    RenewSignalWatch();
    Pack(*std::move(item));
    sender_.Wake();
  }
}

void StreamingWriter::SendBatches() {
  absl::Time outage_began;
  do {
    const absl::Status status = sender_.Deliver(outbox(), Sender::WhenIdle::kWait);
    if (status.ok() || stopping_.HasBeenNotified()) return;
    if (absl::IsAborted(status)) continue;  // The server is there, and wants a new stream.
    if (outbox().state().failure.ok()) outage_began = absl::Now();
    if (IsRefusal(status)) {
      warner().Once("refused", absl::StrCat(status.message(), "; what is logged ",
                                            MeansRunDeleted(status)
                                                ? "is discarded"
                                                : "waits in the spool for `outfeed sync`"));
    } else if (MeansUntrustedServer(status) || absl::Now() - outage_began >= kQuietOutage) {
      warner().Once(MeansUntrustedServer(status) ? "untrusted" : "outage",
                    absl::StrCat(status.message(), ". Logging goes on into the spool"));
    }
    outbox().SetFailure(status);
    if (IsRefusal(status)) return;
  } while (sender_.BackOff());
}

void StreamingWriter::SpoolBatches() {
  v1::IngestResponse recorded;
  absl::Time wake_time = absl::InfinitePast();
  for (uint64_t version = 0; !stopping_.HasBeenNotified();) {
    version = outbox().WaitForChange(version, wake_time);
    wake_time = absl::InfiniteFuture();
    const Outbox::State state = outbox().state();
    if (state.ended || MeansRunDeleted(state.failure)) break;
    TrimSpool(state.progress.durable_number());

    // Waiting for the acknowledgement is pointless without a server, and risky with little memory.
    const absl::Time now = absl::Now();
    const std::optional<Outbox::Entry> first = outbox().FirstUnspooled();
    const bool hurry = !state.failure.ok() || (first && first->added > now) ||
                       budget().MemoryBytes() > budget().max_memory_bytes / 8;
    if (!SpoolUpTo(hurry ? absl::InfiniteFuture() : now - kSpoolDelay).ok()) {
      stopping_.WaitForNotificationWithTimeout(kSpoolRetryInterval);
      wake_time = now;
      continue;
    }
    if (const auto next = outbox().FirstUnspooled(); next && !state.end) {
      wake_time = next->added + kSpoolDelay;
    }

    // The durable number alone is worth a write only if another process may have to deliver, which
    // can tell by it that a server has lost batches.
    v1::IngestResponse news = state.progress.saved();
    if (state.failure.ok() && budget().spooled_bytes == 0) {
      news.set_durable_number(recorded.durable_number());
    }
    if (std::exchange(recorded, news).SerializeAsString() != news.SerializeAsString()) {
      folder().WriteProgress(state.progress.saved()).IgnoreError();
    }
  }
  LeaveSpool();
}

void StreamingWriter::LeaveSpool() {
  const Outbox::State state = outbox().state();
  const bool is_needed = !state.ended && !MeansRunDeleted(state.failure);
  if (is_needed) {
    TrimSpool(state.progress.durable_number());
    const v1::IngestResponse& saved = state.progress.saved();
    if (!saved.run_id().empty()) folder().WriteProgress(saved).IgnoreError();
    LeaveSpoolForOthers();
  } else {
    TrimSpool(state.last_number);
    folder().Remove();
    spool().Close();
  }
  spool_left_.Notify();
}

void StreamingWriter::SampleAndSync() {
  SystemMonitor monitor(settings().gpus);
  absl::Duration until_sample = settings().system_interval, until_sync = kDiskSyncInterval;
  while (true) {
    const absl::Duration pause = std::min(until_sample, until_sync);
    if (stopping_.WaitForNotificationWithTimeout(pause)) break;
    until_sync -= pause;
    until_sample -= pause;
    if (until_sync <= absl::ZeroDuration()) {
      until_sync = kDiskSyncInterval;
      if (budget().spooled_bytes > 0 || budget().spool_is_broken) folder().SyncToDisk();
    }
    if (until_sample <= absl::ZeroDuration()) {
      until_sample = settings().system_interval;
      const auto samples = monitor.Sample();
      std::vector<Scalar> row;
      row.reserve(samples.size());
      for (const auto& [name, value] : samples) row.emplace_back(name, value);
      queue().AddSystemRow(row);
    }
  }
  if (spool_left_.WaitForNotificationWithTimeout(kSpoolGrace)) folder().SyncToDisk();
}

void StreamingWriter::Persist(absl::Time deadline) {
  if (!queue().closed()) outbox().WaitUntilSafe(queue().Cut(), deadline);
}

absl::Status StreamingWriter::Flush(absl::Time deadline) {
  if (closed_.HasBeenNotified()) return close_status_;
  const uint64_t number = queue().Cut();
  const uint64_t round = uploader_.RequestRound();
  sender_.Hurry();
  outbox().WaitUntilDurable(number, deadline);
  return AwaitChildren(number, round, deadline);
}

absl::Status StreamingWriter::AwaitChildren(uint64_t number, uint64_t round, absl::Time deadline) {
  const bool children_done = uploader_.WaitForRound(round, deadline);
  absl::Status status = FlushStatus(number);
  if (children_done || !status.ok()) return status;
  return absl::DeadlineExceededError(
      "the server has not acknowledged all that forked children logged");
}

absl::Status StreamingWriter::Close(const v1::End& end, absl::Time deadline) {
  if (closing_.exchange(true)) {
    if (closed_.WaitForNotificationWithDeadline(deadline)) return close_status_;
    return absl::DeadlineExceededError("another thread is still closing the run");
  }
  close_status_ = Finish(end, deadline);
  closed_.Notify();
  return close_status_;
}

absl::Status StreamingWriter::Finish(const v1::End& end, absl::Time deadline) {
  const bool is_drained = queue().Close().has_value();
  const uint64_t round = uploader_.RequestRound();
  const bool is_packed = is_drained && packing_.JoinBy(absl::Now() + kSpoolGrace);
  // The server may come back without it, and `outfeed sync` can send only what is in the spool.
  const Outbox::State state = outbox().state();
  const bool describes = is_packed && state.progress.durable_number() > 0 && !state.failure.ok();
  outbox().End(end, describes ? queue().DescribeAgain() : std::nullopt);
  sender_.Wake();
  sender_.Hurry();
  outbox().WaitUntilDurable(UINT64_MAX, deadline);  // Until the end is acknowledged.
  absl::Status status = AwaitChildren(outbox().state().last_number, round, deadline);
  uploader_.WaitForLeftovers(deadline);

  stopping_.Notify();
  outbox().NotifyChange();
  sender_.Cancel();
  uploader_.Cancel();
  const bool spooled = spooling_.JoinBy(absl::Now() + kSpoolGrace) && !outbox().FirstUnspooled();
  const absl::Time patience = absl::Now() + kThreadGrace;
  for (BackgroundThread* thread : {&sending_, &uploading_, &sampling_}) thread->JoinBy(patience);

  if (status.ok() && !outbox().state().ended) {
    status = absl::DeadlineExceededError("the server has not been told that this writer has ended");
  }
  if (absl::IsDeadlineExceeded(status)) {
    const std::string rest =
        spooled ? absl::StrCat("The rest waits in ", settings().spool_root.string(),
                               " for `outfeed sync` or the run's next start")
                : "The rest is lost, since the spool could not be written; `outfeed sync` makes a "
                  "gap of it";
    status = {spooled ? status.code() : absl::StatusCode::kDataLoss,
              absl::StrCat(status.message(), ". ", rest)};
    warner().Once("unfinished", status.message());
  }
  return status;
}

}  // namespace outfeed
