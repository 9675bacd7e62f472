#include "client/cpp/spool/room.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/spool/folder.h"
#include "client/cpp/spool/quota.h"
#include "client/cpp/spool/record_file.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Above any disk, and low enough for sums and products.
constexpr uint64_t kBoundless = uint64_t{1} << 58;
constexpr int64_t kFolderReserveBytes = 16 << 20;
constexpr std::chrono::milliseconds kLockPatience(500);
// A count serves for longer the more it costs.
constexpr int64_t kCountMs = 1000;
constexpr int64_t kCountMsPerFolder = 10;
// Asking for the quota takes a process, which only a backlog is worth.
constexpr int64_t kBacklogBytes = 16 << 20;
constexpr std::chrono::seconds kQuotaLifetime(60);

struct Usage {
  int64_t bytes = 0;
  int64_t folders = 0;
  int64_t counted_ms = 0;
};

int64_t Bounded(uint64_t number) { return static_cast<int64_t>(std::min(number, kBoundless)); }

Usage CountUsage(const std::filesystem::path& root) {
  Usage usage;
  for (const SpoolFolder& folder : SpoolFolder::ListWriters(root)) {
    ++usage.folders;
    usage.bytes += SharedRoom::kFolderBytes;
    for (const uint64_t first : folder.Segments().value_or(std::vector<uint64_t>())) {
      std::error_code delivered;
      const uintmax_t bytes = std::filesystem::file_size(folder.SegmentPath(first), delivered);
      if (!delivered) usage.bytes += Bounded(bytes);
    }
  }
  usage.counted_ms = absl::ToUnixMillis(absl::Now());
  return usage;
}

// All zeros if it is absent or damaged.
Usage ReadUsage(const std::filesystem::path& root) {
  const auto file = RecordFile::Open(SpoolFolder::UsagePath(root));
  if (!file.ok()) return {};
  const std::optional<RecordHeader> header = (*file)->Find(0).value_or(RecordFile::Search()).header;
  uint64_t fields[2];
  if (!header || header->type != RecordType::kUsage || header->length != sizeof fields) return {};
  const std::optional<std::string> payload = (*file)->ReadPayload(*header).value_or(std::nullopt);
  if (!payload || payload->size() != sizeof fields) return {};
  std::memcpy(fields, payload->data(), sizeof fields);
  return {Bounded(header->number), Bounded(fields[0]), Bounded(fields[1])};
}

absl::Status WriteUsage(const std::filesystem::path& root, const Usage& usage) {
  OUTFEED_ASSIGN_OR_RETURN(const auto file, RecordFile::Open(SpoolFolder::UsagePath(root),
                                                             RecordFile::Mode::kOverwrite));
  const int64_t fields[] = {usage.folders, usage.counted_ms};
  return file->Append(RecordType::kUsage, usage.bytes,
                      {reinterpret_cast<const char*>(fields), sizeof fields});
}

int64_t FreeOnDisk(const std::filesystem::path& root) {
  struct statvfs disk = {};
  const bool has_size = statvfs(root.c_str(), &disk) == 0 && disk.f_blocks > 0;
  return Bounded(has_size ? disk.f_bavail * disk.f_frsize : kBoundless);
}

}  // namespace

SharedRoom::SharedRoom(std::filesystem::path root, size_t limit_bytes)
    : root_(std::move(root)), limit_bytes_(Bounded(limit_bytes)) {}

absl::StatusOr<std::unique_ptr<FileLock>> SharedRoom::Take(size_t bytes, size_t held) {
  std::unique_ptr<FileLock> lock;
  if (held > 0 && bytes <= spare_bytes_) {
    spare_bytes_ -= bytes;
    return lock;
  }
  OUTFEED_RETURN_IF_ERROR(SpoolFolder::MakeRoot(root_));
  const auto deadline = std::chrono::steady_clock::now() + kLockPatience;
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(lock, FileLock::TryAcquire(SpoolFolder::UsagePath(root_)));
    // One that is stopped while it holds the lock must not keep the others from spooling.
    if (lock != nullptr || !had_lock_ || std::chrono::steady_clock::now() >= deadline) break;
    absl::SleepFor(absl::Milliseconds(1));
  }
  had_lock_ = lock != nullptr;
  OUTFEED_RETURN_IF_ERROR(Claim(Bounded(bytes), Bounded(held)));
  return lock;
}

absl::Status SharedRoom::Claim(int64_t bytes, int64_t held) {
  Usage usage = ReadUsage(root_);
  if (usage.bytes + bytes > kBacklogBytes && std::chrono::steady_clock::now() >= quota_due_) {
    usage = CountUsage(root_);
    OUTFEED_RETURN_IF_ERROR(WriteUsage(root_, usage));
    quota_room_ = usage.bytes + Bounded(LeftOfQuota(root_));
    quota_due_ = std::chrono::steady_clock::now() + kQuotaLifetime;
  }
  const int64_t on_disk = FreeOnDisk(root_);
  const auto room = [&] { return std::min(usage.bytes + on_disk, quota_room_); };
  // A writer that is alone is held to the limit by its budget, which can let a last report through.
  const auto limit = [&] {
    const int64_t half = room() / 2;
    return usage.folders <= 1 ? half : std::min(half, limit_bytes_);
  };
  // Past the limit there is room to hand data over to a rank, and past that to leave word of a
  // loss.
  const auto left = [&] {
    if (held > 0) return limit() + (held <= limit() / 512 ? limit() / 16 : 0) - usage.bytes;
    return std::min(limit() + limit() / 8 + kFolderReserveBytes, room() / 4 * 3) - usage.bytes;
  };
  // Deliveries leave the figure too high, so a refusal needs a fresher count than a grant does.
  const int64_t lifetime_ms =
      kCountMsPerFolder * (usage.folders - 1) + (bytes <= left() ? kCountMs : 0);
  if (std::abs(absl::ToUnixMillis(absl::Now()) - usage.counted_ms) >= lifetime_ms) {
    usage = CountUsage(root_);
    OUTFEED_RETURN_IF_ERROR(WriteUsage(root_, usage));
  }
  is_crowded_ = usage.bytes + bytes > limit() / 2;
  if (bytes > left()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the spools in ", root_.string(),
        limit() == limit_bytes_
            ? absl::StrCat(" together have reached the limit of ", limit_bytes_,
                           " bytes; `outfeed sync` delivers them, and OUTFEED_MAX_SPOOL_BYTES "
                           "raises it")
            : " may take only half of the room that the disk or the quota leaves"));
  }
  const int64_t most_spare = std::min(limit(), limit_bytes_) / (16 * (1024 + usage.folders));
  const int64_t spare = held > 0 ? std::min(left() - bytes, most_spare) : 0;
  usage.bytes += bytes + spare;
  if (held == 0) ++usage.folders;
  OUTFEED_RETURN_IF_ERROR(WriteUsage(root_, usage));
  spare_bytes_ = spare;
  return absl::OkStatus();
}

}  // namespace outfeed
