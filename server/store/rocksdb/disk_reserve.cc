#include "server/store/rocksdb/disk_reserve.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace outfeed {
namespace {

constexpr uint64_t kMiB = 1 << 20;
// A compaction writes no more than the store holds, nor much more than this at once.
constexpr uint64_t kMaxReserveBytes = 512 * kMiB;
constexpr uint64_t kMinReserveBytes = 16 * kMiB;
// With more than this free, the file would only make the data folder look larger than it is.
constexpr uint64_t kPlentyBytes = 8192 * kMiB;
constexpr absl::Duration kSpendingTime = absl::Seconds(10);

struct Disk {
  uint64_t capacity_bytes = std::numeric_limits<uint64_t>::max();
  uint64_t free_bytes = std::numeric_limits<uint64_t>::max() / 2;
};

Disk DiskOf(const std::string& folder) {
  struct statvfs disk;
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return {};
  return {disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}

uint64_t FileBytes(const std::string& path) {
  struct stat file;
  return stat(path.c_str(), &file) == 0 ? file.st_size : 0;
}

}  // namespace

DiskReserve::DiskReserve(const std::string& folder)
    : folder_(folder), path_(folder + "/reserve"), held_bytes_(FileBytes(path_)) {}

uint64_t DiskReserve::capacity_bytes() const { return DiskOf(folder_).capacity_bytes; }

uint64_t DiskReserve::free_bytes() const { return DiskOf(folder_).free_bytes + held_bytes_; }

absl::Status DiskReserve::CheckRoom() {
  // Half a reserve more is for everyday compactions. It takes a little more still to resume, so
  // that a disk on the edge does not come and go with each batch.
  const uint64_t to_resume = wanted_bytes_ * 13 / 8;
  const uint64_t free = free_bytes();
  const bool full = free < (full_ ? to_resume : wanted_bytes_ * 3 / 2);
  full_ = full;
  if (!full) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the server's disk is full: %d MiB are free, and it stores data again at %d MiB; free some "
      "space there, or delete a run (`outfeed storage` lists their sizes)",
      free / kMiB, to_resume / kMiB + 1));
}

void DiskReserve::Adjust(uint64_t store_bytes) {
  absl::MutexLock lock(mutex_);
  const Disk disk = DiskOf(folder_);
  const uint64_t held = held_bytes_ = FileBytes(path_);
  const uint64_t wanted = wanted_bytes_ = std::min(
      {kMaxReserveBytes, disk.capacity_bytes / 4, kMinReserveBytes + store_bytes / kMiB * kMiB});
  const uint64_t free = disk.free_bytes + held;
  if (free > kPlentyBytes || absl::Now() < spent_until_) {
    if (held > 0 && unlink(path_.c_str()) == 0) held_bytes_ = 0;
    return;
  }
  // It never takes the disk's last bytes, and never yields what it holds to another program.
  const uint64_t size = std::min(wanted, std::max(held, free - std::min(free, wanted / 4)));
  if (size == held) return;
  const int file = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return;
  const int error = size < held ? ftruncate(file, size) : posix_fallocate(file, 0, size);
  held_bytes_ = error == 0 ? size : FileBytes(path_);
  close(file);
}

void DiskReserve::Spend() {
  absl::MutexLock lock(mutex_);
  spent_until_ = absl::Now() + kSpendingTime;
  held_bytes_ = 0;
  unlink(path_.c_str());
}

bool DiskReserve::spending() {
  absl::MutexLock lock(mutex_);
  return absl::Now() < spent_until_;
}

}  // namespace outfeed
