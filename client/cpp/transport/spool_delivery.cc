#include "client/cpp/transport/spool_delivery.h"

#include <algorithm>
#include <variant>

#include "status/macros.h"

namespace outfeed {
namespace {

void KeepIfNew(const std::string& sentence, std::vector<std::string>& kept) {
  constexpr size_t kMostKept = 10;
  if (kept.size() < kMostKept && std::ranges::count(kept, sentence) == 0) kept.push_back(sentence);
}

}  // namespace

absl::StatusOr<std::vector<FoundSpool>> FindSpools(const std::filesystem::path& path) {
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<SpoolFolder> folders, SpoolFolder::FindAll(path));
  std::vector<FoundSpool> spools;
  for (const SpoolFolder& folder : folders) {
    absl::StatusOr<SpoolHeader> header = folder.ReadHeader();
    if (!absl::IsNotFound(header.status())) spools.push_back({folder, std::move(header)});
  }
  std::ranges::sort(spools, {}, [](const FoundSpool& spool) {
    return spool.header.ok() ? spool.header->writer.start_time_us() : 0;
  });
  return spools;
}

absl::StatusOr<std::unique_ptr<SpoolDelivery>> SpoolDelivery::Claim(const SpoolFolder& folder,
                                                                    Writers writers) {
  auto send_lock = folder.TryLockForSending();
  if (absl::IsNotFound(send_lock.status())) return nullptr;
  SpoolLocks locks;
  OUTFEED_ASSIGN_OR_RETURN(locks.send, std::move(send_lock));
  if (locks.send == nullptr) return nullptr;
  absl::StatusOr<SpoolHeader> header = folder.ReadHeader();
  if (absl::IsNotFound(header.status())) {
    // Another process has just delivered it, and the lock made here would keep its folder.
    folder.Remove();
    return nullptr;
  }
  OUTFEED_RETURN_IF_ERROR(header.status());
  OUTFEED_ASSIGN_OR_RETURN(locks.write, folder.TryLockForWriting());
  if (locks.write == nullptr && writers == Writers::kDeadOnly) return nullptr;
  return std::unique_ptr<SpoolDelivery>(
      new SpoolDelivery(folder, *std::move(header), std::move(locks)));
}

SpoolDelivery::SpoolDelivery(const SpoolFolder& folder, SpoolHeader header, SpoolLocks locks)
    : folder_(folder),
      header_(std::move(header)),
      locks_(std::move(locks)),
      reader_(folder),
      progress_(folder.ReadProgress()) {}

absl::Status SpoolDelivery::Advance(Sender& sender) {
  if (complete_) return absl::OkStatus();
  // Tried before reading: only a writer that was already dead then can add nothing more.
  if (locks_.write == nullptr) locks_.write = folder_.TryLockForWriting().value_or(nullptr);
  OUTFEED_RETURN_IF_ERROR(refusal_);
  if (locks_.write == nullptr) {
    const auto next = reader_.Read(progress().durable_number() + 1, /*writer_is_dead=*/false);
    if (next.ok() && std::holds_alternative<std::monostate>(*next)) return absl::OkStatus();
  }
  absl::Status status = sender.Deliver(*this, Sender::WhenIdle::kHangUp);
  if (IsRefusal(status)) refusal_ = status;
  {
    const absl::MutexLock lock(mutex_);
    complete_ = ended_;
  }
  if (complete_) {
    folder_.Remove();
    return absl::OkStatus();
  }
  if (const v1::IngestResponse saved = progress().saved(); !saved.run_id().empty()) {
    // The server repeats all this on the next connection, so a failure loses nothing.
    folder_.WriteProgress(saved).IgnoreError();
    if (acknowledged_batches() > 0) folder_.RemoveDeliveredSegments(saved.durable_number());
  }
  if (status.ok() && locks_.write != nullptr) {
    return absl::UnavailableError("the server closed the stream");
  }
  return status;
}

void SpoolDelivery::Discard() {
  if (locks_.write == nullptr) return;
  folder_.Remove();
  complete_ = true;
}

bool SpoolDelivery::was_answered() const {
  const absl::MutexLock lock(mutex_);
  return first_durable_number_.has_value();
}

uint64_t SpoolDelivery::acknowledged_batches() const {
  const absl::MutexLock lock(mutex_);
  const uint64_t durable = progress_.durable_number();
  return durable - std::min(first_durable_number_.value_or(durable), durable);
}

std::vector<std::string> SpoolDelivery::TakeLosses() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(losses_, {});
}

std::vector<std::string> SpoolDelivery::TakeNotices() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(notices_, {});
}

v1::Hello SpoolDelivery::MakeHello() { return progress().MakeHello(header_.writer); }

absl::StatusOr<Outgoing> SpoolDelivery::Next(uint64_t number) {
  OUTFEED_ASSIGN_OR_RETURN(Outgoing next, reader_.Read(number, locks_.write != nullptr));
  const absl::MutexLock lock(mutex_);
  if (std::optional<v1::Skip> of_store = progress_.SkipFor(number, next))
    next = *std::move(of_store);
  if (const auto* skip = std::get_if<v1::Skip>(&next)) KeepIfNew(skip->reason(), losses_);
  return next;
}

void SpoolDelivery::OnResponse(const v1::IngestResponse& response) {
  const absl::MutexLock lock(mutex_);
  if (!first_durable_number_) first_durable_number_ = response.durable_number();
  progress_.Update(response);
  ended_ |= response.ended();
  for (const v1::Rejection& rejection : response.rejections()) {
    KeepIfNew(rejection.reason(), losses_);
  }
  for (const std::string& notice : response.notices()) KeepIfNew(notice, notices_);
}

Progress SpoolDelivery::progress() const {
  const absl::MutexLock lock(mutex_);
  return progress_;
}

}  // namespace outfeed
