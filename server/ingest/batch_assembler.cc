#include "server/ingest/batch_assembler.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "server/ingest/batch_check.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::Status NoRoom() {
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the server is taking in its limit of %d bytes of large batches; try again shortly",
      UnfinishedBatches::kMaxBytes));
}

}  // namespace

absl::Status UnfinishedBatches::Begin(const void* owner, uint64_t total_bytes, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  const auto is_stalled = [now](const Held& held) { return now - held.advanced >= kPatience; };
  uint64_t wanted = total_bytes;
  uint64_t stalled = 0;
  for (const auto& [_, held] : held_) (is_stalled(held) ? stalled : wanted) += held.reserved;
  if (wanted > kMaxBytes) return NoRoom();
  absl::erase_if(held_, [&](const auto& entry) {
    const bool gives_way = wanted + stalled > kMaxBytes && is_stalled(entry.second);
    if (gives_way) stalled -= entry.second.reserved;
    return gives_way;
  });
  Held& held = held_[owner] = {total_bytes, now};
  held.bytes.reserve(total_bytes);
  return absl::OkStatus();
}

absl::Status UnfinishedBatches::Append(const void* owner, std::string_view data, absl::Time now) {
  // The bytes are taken out while they grow, so that streams copy their parts side by side.
  std::string bytes;
  const auto swap = [&] {
    const absl::MutexLock lock(mutex_);
    const auto held = held_.find(owner);
    if (held == held_.end()) return NoRoom();
    held->second.advanced = now;
    held->second.bytes.swap(bytes);
    return absl::OkStatus();
  };
  OUTFEED_RETURN_IF_ERROR(swap());
  bytes += data;
  return swap();
}

std::optional<std::string> UnfinishedBatches::Release(const void* owner) {
  const absl::MutexLock lock(mutex_);
  const auto node = held_.extract(owner);
  if (node.empty()) return std::nullopt;
  return std::move(node.mapped().bytes);
}

absl::StatusOr<std::optional<std::string>> BatchAssembler::Add(v1::BatchPart& part,
                                                               absl::Time now) {
  const bool kept = part.total_bytes() <= kMaxBatchBytes;
  if (!in_the_middle()) {
    if (part.data().size() == part.total_bytes()) return std::move(*part.mutable_data());
    number_ = part.number();
    missing_ = total_bytes_ = part.total_bytes();
    if (kept) OUTFEED_RETURN_IF_ERROR(shared_.Begin(this, total_bytes_, now));
  }
  if (part.number() != number_ || part.total_bytes() != total_bytes_ ||
      part.data().size() > missing_) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "batch %d lacks %d of its %d bytes, but next came %d bytes of batch %d, said to have %d",
        number_, missing_, total_bytes_, part.data().size(), part.number(), part.total_bytes()));
  }
  if (kept) OUTFEED_RETURN_IF_ERROR(shared_.Append(this, part.data(), now));
  missing_ -= part.data().size();
  if (in_the_middle()) return std::nullopt;
  if (!kept) return "";
  std::optional<std::string> whole = shared_.Release(this);
  if (!whole.has_value()) return NoRoom();
  return whole;
}

}  // namespace outfeed
