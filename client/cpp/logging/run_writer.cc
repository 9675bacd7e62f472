#include "client/cpp/logging/run_writer.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/base/environment.h"
#include "client/cpp/logging/identity.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMebibyte = 1 << 20;

absl::StatusOr<size_t> Limit(std::optional<size_t> chosen, const char* variable, size_t usual,
                             Warner& warner) {
  if (chosen == 0U) return absl::InvalidArgumentError("a limit in bytes must be above zero");
  if (!chosen) chosen = NumberVariable<size_t>(variable, warner);
  return chosen > 0U ? *chosen : usual;
}

}  // namespace

absl::StatusOr<WriterSettings> WriterSettings::Resolve(std::string_view run,
                                                       const RunOptions& options) {
  if (options.system_interval < absl::Milliseconds(1)) {
    return absl::InvalidArgumentError(
        "system_interval must be at least 1 ms; absl::InfiniteDuration() turns the series off");
  }
  WriterSettings settings = {
      .spool_root = SpoolFolder::Root(options.spool_dir),
      .max_raw_tensor_bytes = std::min(options.max_raw_tensor_bytes, 128 * kMebibyte),
      .system_interval = options.side_job ? absl::InfiniteDuration() : options.system_interval,
      .close_timeout = options.close_timeout,
      .on_warning = options.on_warning,
  };
  Warner warner(options.on_warning);
  OUTFEED_ASSIGN_OR_RETURN(settings.writer, DescribeWriter(run, options, warner));
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) settings.gpus.visible = visible;
  settings.gpus.local_rank = RankOnSharedHost(settings.writer);
  OUTFEED_ASSIGN_OR_RETURN(settings.endpoint, Endpoint::Resolve(options.server, options.token));
  OUTFEED_ASSIGN_OR_RETURN(
      settings.max_memory_bytes,
      Limit(options.max_memory_bytes, "OUTFEED_MAX_MEMORY_BYTES", 512 * kMebibyte, warner));
  OUTFEED_ASSIGN_OR_RETURN(
      settings.max_spool_bytes,
      Limit(options.max_spool_bytes, "OUTFEED_MAX_SPOOL_BYTES", 4096 * kMebibyte, warner));
  return settings;
}

RunWriter::RunWriter(WriterSettings settings, Sends sends, std::optional<int64_t> last_step)
    : settings_(std::move(settings)),
      folder_(SpoolFolder::Of(settings_.spool_root, settings_.writer)),
      warner_(settings_.on_warning),
      budget_{settings_.max_memory_bytes, settings_.max_spool_bytes, sends == Sends::kItself},
      queue_(settings_.writer.resume_step(), last_step, budget_, warner_),
      outbox_(settings_.writer, folder_,
              sends == Sends::kItself ? std::min(32 * kMebibyte, budget_.max_memory_bytes / 8) : 0,
              queue_, budget_, warner_),
      // Space comes back a segment at a time, so a small spool needs small segments.
      spool_(folder_, settings_.MakeHeader(), sends == Sends::kItself,
             std::min(4 * kMebibyte, budget_.max_spool_bytes / 8), budget_.max_spool_bytes) {}

void RunWriter::Pack(BatchQueue::Item item) {
  outbox_.Add(item.batch->number(), item.batch->SerializeAsString(), item.logged);
  queue_.Recycle(std::move(item));
}

absl::Status RunWriter::SpoolUpTo(absl::Time cutoff) {
  absl::Status status = AppendUpTo(cutoff);
  budget_.spool_is_broken = !status.ok();
  budget_.spool_is_crowded = spool_.room().is_crowded();
  UpdateTally();
  if (!status.ok()) {
    warner_.Once("spool", absl::StrCat("the spool cannot be written (", status.message(),
                                       "), so data waits in memory, where a crash would lose it; ",
                                       "set OUTFEED_SPOOL_DIR to a folder with room"));
  }
  return status;
}

absl::Status RunWriter::AppendUpTo(absl::Time cutoff) {
  if (end_is_spooled_) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(spool_.Open());
  // Read first: once there is an end, no batch is added.
  const Outbox::State state = outbox_.state();
  while (const std::optional<Outbox::Entry> entry = outbox_.FirstUnspooled()) {
    if (entry->added > cutoff && !state.end) return absl::OkStatus();
    OUTFEED_RETURN_IF_ERROR(spool_.Append(RecordType::kBatch, entry->number, *entry->bytes));
    budget_.spooled_bytes = spool_.bytes();
    outbox_.MarkSpooled(entry->number);
  }
  if (state.end) {
    OUTFEED_RETURN_IF_ERROR(
        spool_.Append(RecordType::kEnd, state.last_number + 1, state.end->SerializeAsString()));
    end_is_spooled_ = true;
  }
  return absl::OkStatus();
}

void RunWriter::UpdateTally() {
  const bool lacks_some = budget_.spool_is_broken || queue_.has_unreported_drops();
  if (!std::exchange(has_tally_, lacks_some) && !lacks_some) return;
  folder_.WriteTally(lacks_some ? std::optional(outbox_.TallySoFar()) : std::nullopt).IgnoreError();
}

void RunWriter::LeaveSpoolForOthers() {
  SpoolUpTo(absl::InfiniteFuture()).IgnoreError();
  spool_.Close();
}

void RunWriter::TrimSpool(uint64_t durable_number) {
  spool_.Trim(durable_number);
  budget_.spooled_bytes = spool_.bytes();
}

absl::Status RunWriter::FlushStatus(uint64_t number) {
  const Outbox::State state = outbox_.state();
  if (IsRefusal(state.failure)) return state.failure;
  if (state.progress.durable_number() < number) {
    return absl::DeadlineExceededError(
        absl::StrCat("the server has not acknowledged all that was logged",
                     state.failure.ok() ? "" : ": ", state.failure.message()));
  }
  const uint64_t losses = queue_.drop_count() + state.rejection_count;
  if (reported_losses_.exchange(losses) >= losses) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("some logged data was refused, dropped or lost; `outfeed show ",
                   settings_.writer.run(), "` lists the gaps"));
}

}  // namespace outfeed
