#include "formats/logs/file_fingerprints.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "absl/time/time.h"

namespace outfeed::logs {
namespace {

constexpr int64_t kComparedBytes = 4096;

// Of the two ends of the file's first `size` bytes.
uint32_t ChecksumOfEnds(const std::filesystem::path& path, int64_t size) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const int64_t wanted = std::min(size, kComparedBytes);
  absl::crc32c_t checksum{0};
  for (const int64_t offset : {int64_t{0}, size - wanted}) {
    char bytes[kComparedBytes];
    const ssize_t got = pread(file, bytes, wanted, offset);
    checksum = absl::ExtendCrc32c(checksum, std::string_view(bytes, std::max<ssize_t>(got, 0)));
  }
  close(file);
  return static_cast<uint32_t>(checksum);
}

}  // namespace

FileFingerprints::Fingerprint FileFingerprints::Look(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {path};
  return {path, status.st_ino, status.st_size,
          absl::ToUnixNanos(absl::TimeFromTimespec(status.st_mtim))};
}

FileFingerprints::FileFingerprints(std::span<const LogFile> files) {
  for (const LogFile& file : files) {
    Fingerprint& fingerprint = fingerprints_.emplace_back(Look(file.path));
    fingerprint.checksum = ChecksumOfEnds(file.path, fingerprint.bytes);
  }
}

FileFingerprints::Change FileFingerprints::Compare(std::span<const LogFile> files) const {
  if (!std::ranges::equal(files, fingerprints_, {}, &LogFile::path, &Fingerprint::path))
    return Change::kRewritten;
  Change change = Change::kNone;
  for (const Fingerprint& before : fingerprints_) {
    const Fingerprint now = Look(before.path);
    if (now.inode != before.inode || now.bytes < before.bytes) return Change::kRewritten;
    if (now.bytes == before.bytes && now.changed_ns == before.changed_ns) continue;
    if (ChecksumOfEnds(before.path, before.bytes) != before.checksum) return Change::kRewritten;
    if (now.bytes > before.bytes) change = Change::kGrown;
  }
  return change;
}

int64_t FileFingerprints::total_bytes() const {
  int64_t total = 0;
  for (const Fingerprint& fingerprint : fingerprints_) total += fingerprint.bytes;
  return total;
}

int64_t FileFingerprints::latest_change_ms() const {
  int64_t latest_ns = 0;
  for (const Fingerprint& fingerprint : fingerprints_)
    latest_ns = std::max(latest_ns, fingerprint.changed_ns);
  return latest_ns / 1'000'000;
}

}  // namespace outfeed::logs
