#include "server/store/space_reclaimer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "rocksdb/db.h"
#include "server/log/log.h"

namespace outfeed {
namespace {

constexpr absl::Duration kPause = absl::Seconds(2);
constexpr uint64_t kMinFreedBytes = 64 << 10;
// Reclaiming may rewrite the whole store, so it waits until this share of it is dead.
constexpr double kMinFreedShare = 0.05;
// With more ranges than this, one pass over them all rewrites fewer files.
constexpr size_t kMaxRanges = 16;
// Up to this size, reclaiming is quick enough to do on the way out.
constexpr uint64_t kMaxBytesAtClose = 256 << 20;

uint64_t TableBytes(rocksdb::DB& db) {
  uint64_t bytes = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &bytes);
  return bytes;
}

}  // namespace

SpaceReclaimer::SpaceReclaimer(rocksdb::DB& db) : db_(db) {
  thread_ = std::thread([this] {
    uint64_t seen = 0;
    while (!closing_.WaitForNotificationWithTimeout(kPause)) {
      if (const uint64_t writes = writes_; std::exchange(seen, writes) == writes) {
        ReclaimIfWorthwhile();
      }
    }
  });
}

SpaceReclaimer::~SpaceReclaimer() {
  const bool small = TableBytes(db_) <= kMaxBytesAtClose;
  abandon_ = !small;
  closing_.Notify();
  thread_.join();
  if (small) ReclaimIfWorthwhile();
}

void SpaceReclaimer::NoteDeletion(std::string_view key, size_t group_bytes, size_t freed_bytes) {
  absl::MutexLock lock(mutex_);
  freed_bytes_ += freed_bytes;
  auto group = ranges_.find(key.substr(0, group_bytes));
  if (group == ranges_.end()) {
    const std::string only(key);
    group = ranges_.try_emplace(only.substr(0, group_bytes), only, only).first;
  }
  auto& [lowest, highest] = group->second;
  if (key < lowest) lowest = key;
  if (key > highest) highest = key;
  if (ranges_.size() > kMaxRanges) {
    // The empty name sorts first and is no key's group, so this range only ever widens.
    std::pair all = ranges_.begin()->second;
    for (const auto& [name, range] : ranges_) {
      all = {std::min(all.first, range.first), std::max(all.second, range.second)};
    }
    ranges_ = {{"", std::move(all)}};
  }
}

void SpaceReclaimer::ReclaimIfWorthwhile() {
  const uint64_t threshold = std::max<uint64_t>(kMinFreedBytes, TableBytes(db_) * kMinFreedShare);
  Ranges ranges;
  {
    absl::MutexLock lock(mutex_);
    if (freed_bytes_ < threshold) return;
    freed_bytes_ = 0;
    ranges.swap(ranges_);
  }
  rocksdb::CompactRangeOptions options;
  options.canceled = &abandon_;
  rocksdb::Status status = db_.Flush({});
  for (const auto& [name, range] : ranges) {
    const rocksdb::Slice lowest = range.first;
    const rocksdb::Slice highest = range.second;
    if (status.ok()) status = db_.CompactRange(options, &lowest, &highest);
  }
  if (!status.ok() && !abandon_) {
    LogWarning(absl::StrCat("reclaiming space failed: ", status.ToString()));
  }
}

}  // namespace outfeed
