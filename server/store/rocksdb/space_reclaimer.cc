#include "server/store/rocksdb/space_reclaimer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "rocksdb/db.h"
#include "server/store/embedded_store.h"
#include "server/store/layout.h"

namespace outfeed {
namespace {

constexpr uint64_t kMinFreedBytes = 64 << 10;
// Reclaiming everyday deletions may rewrite the whole store, so it waits until this share is dead.
constexpr double kMinFreedShare = 0.05;
// With more ranges than this, one pass over them all rewrites fewer files.
constexpr size_t kMaxRanges = 16;

uint64_t EverydayThreshold(rocksdb::DB& db) {
  uint64_t bytes = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &bytes);
  return std::max<uint64_t>(kMinFreedBytes, bytes * kMinFreedShare);
}

void Widen(KeyRange& range, const KeyRange& other) {
  range = {std::min(range.begin, other.begin), std::max(range.end, other.end)};
}

}  // namespace

void SpaceReclaimer::Deletions::Add(const std::string& group, const KeyRange& range) {
  Widen(ranges.try_emplace(group, range).first->second, range);
  if (ranges.size() <= kMaxRanges) return;
  KeyRange all = range;
  for (const auto& [name, other] : ranges) Widen(all, other);
  ranges = {{"", std::move(all)}};
}

void SpaceReclaimer::Deletions::Add(const Deletions& other) {
  for (const auto& [group, range] : other.ranges) Add(group, range);
  freed_bytes += other.freed_bytes;
}

void SpaceReclaimer::NoteDeletion(std::string_view partition, const KeyRange& range,
                                  uint64_t freed_bytes) {
  absl::MutexLock lock(mutex_);
  // A purge takes a whole partition, all under a tag, or chunks, which otherwise never go.
  const bool is_purge = range.begin.size() <= 1 || range.begin.starts_with(kChunkTag);
  Deletions& deletions = is_purge ? purges_ : everyday_;
  deletions.freed_bytes += freed_bytes;
  deletions.Add(FullKey(partition, range.begin.substr(0, 1)),
                {FullKey(partition, range.begin), FullKey(partition, range.end)});
}

void SpaceReclaimer::NoteTombstones(rocksdb::DB& db) {
  std::vector<rocksdb::LiveFileMetaData> files;
  db.GetLiveFilesMetaData(&files);
  double bytes = 0;
  double values = 1;
  for (const rocksdb::LiveFileMetaData& file : files) {
    // RocksDB has the counts of the newest files alone.
    if (file.num_entries > 0) bytes += file.size;
    values += file.num_entries - file.num_deletions;
  }
  absl::MutexLock lock(mutex_);
  for (const rocksdb::LiveFileMetaData& file : files) {
    if (file.num_deletions == 0) continue;
    everyday_.freed_bytes += file.num_deletions * bytes / values;
    everyday_.Add(file.relative_filename, {file.smallestkey, file.largestkey});
  }
}

bool SpaceReclaimer::IsWorthwhile(rocksdb::DB& db, bool paused) {
  const uint64_t threshold = EverydayThreshold(db);
  absl::MutexLock lock(mutex_);
  return purges_.freed_bytes >= kMinFreedBytes || (paused && everyday_.freed_bytes >= threshold);
}

void SpaceReclaimer::Reclaim(rocksdb::DB& db, bool paused) {
  const uint64_t threshold = EverydayThreshold(db);
  Deletions due;
  {
    absl::MutexLock lock(mutex_);
    due = std::exchange(purges_, {});
    if (paused && everyday_.freed_bytes >= threshold) due.Add(std::exchange(everyday_, {}));
  }
  rocksdb::CompactRangeOptions options;
  options.canceled = &abandon_;
  rocksdb::Status status = db.Flush({});
  for (const auto& [group, range] : due.ranges) {
    const rocksdb::Slice begin = range.begin;
    const rocksdb::Slice end = range.end;
    if (status.ok()) status = db.CompactRange(options, &begin, &end);
  }
  // The database has heard of the failure. Once it has recovered, this is tried again.
  absl::MutexLock lock(mutex_);
  if (!status.ok()) purges_.Add(due);
}

}  // namespace outfeed
