#include "server/store/rocksdb/rocksdb_store.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "rocksdb/convenience.h"
#include "rocksdb/db.h"
#include "server/store/data_folder.h"
#include "server/store/layout.h"
#include "server/store/rocksdb/database.h"
#include "server/store/rocksdb/disk_reserve.h"
#include "server/store/rocksdb/rocksdb_settings.h"
#include "server/store/rocksdb/upkeep.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using Visit = absl::FunctionRef<bool(std::string_view key, std::string_view value)>;

// Of keys, in one write.
constexpr size_t kDeletionBytes = 1 << 20;
// Size reads this much before it settles for an estimate.
constexpr uint64_t kExactSizeBytes = 1 << 20;

absl::Status ScanRanges(rocksdb::DB& db, rocksdb::ReadOptions options, std::string_view partition,
                        std::span<const KeyRange> ranges, Visit visit) {
  // The bound keeps the iterator from wading through deleted keys beyond each range.
  std::string end;
  rocksdb::Slice bound;
  options.iterate_upper_bound = &bound;
  // Most of what is scanned is the journal, which is read once and deleted.
  options.fill_cache = false;
  std::unique_ptr<rocksdb::Iterator> it;
  for (const KeyRange& range : ranges) {
    end = FullKey(partition, range.end);
    bound = end;
    if (it == nullptr) it.reset(db.NewIterator(options));
    for (it->Seek(FullKey(partition, range.begin)); it->Valid(); it->Next()) {
      const std::string_view key = it->key().ToStringView().substr(partition.size() + 1);
      if (!visit(key, it->value().ToStringView())) return absl::OkStatus();
    }
    OUTFEED_RETURN_IF_ERROR(FromRocksDb(it->status()));
  }
  return absl::OkStatus();
}

class RocksDbSnapshot : public EmbeddedStore::Snapshot {
 public:
  RocksDbSnapshot(Database& database, uint64_t id) : database_(database), id_(id) {}
  ~RocksDbSnapshot() override { database_.ReleaseSnapshot(id_); }

  absl::Status Scan(std::string_view start, Visit visit) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto db, database_.Acquire());
    rocksdb::ReadOptions options;
    options.fill_cache = false;
    options.snapshot = database_.FindSnapshot(id_);
    if (options.snapshot == nullptr) {
      return absl::AbortedError("the store had to recover from a failed write; start again");
    }
    const std::unique_ptr<rocksdb::Iterator> it(db->NewIterator(options));
    for (it->Seek(start); it->Valid(); it->Next()) {
      const auto [partition, key] = SplitKey::Of(it->key().ToStringView());
      if (!visit(partition, key, it->value().ToStringView())) break;
    }
    return FromRocksDb(it->status());
  }

 private:
  Database& database_;
  const uint64_t id_;
};

// On a small disk RocksDB's files are small too, so that its work fits in the reserve.
RocksDbOptions FitTo(uint64_t capacity_bytes, RocksDbOptions options) {
  options.write_buffer_bytes = std::min(options.write_buffer_bytes, capacity_bytes / 64);
  return options;
}

class RocksDbStore : public EmbeddedStore {
 public:
  RocksDbStore(std::unique_ptr<DataFolder> folder, const RocksDbOptions& options)
      : folder_(std::move(folder)),
        reserve_(folder_->path()),
        database_(folder_->store_path(), FitTo(reserve_.capacity_bytes(), options)) {}

  absl::Status Open(const RocksDbOptions& options) {
    OUTFEED_RETURN_IF_ERROR(database_.Open());
    if (!options.read_only) upkeep_.emplace(*folder_, database_, reserve_, options.upkeep_interval);
    return absl::OkStatus();
  }

  absl::Status Insert(std::span<const Entry> entries) override {
    size_t bytes = 0;
    bool holds_data = false;
    for (const Entry& entry : entries) {
      OUTFEED_RETURN_IF_ERROR(CheckSize(entry.value));
      bytes += entry.partition.size() + entry.key.size() + entry.value.size() + 16;
      holds_data |= entry.partition != kCatalogPartition;
    }
    // A seal frees more than it writes, so it may go on for longer.
    if (holds_data && !(std::ranges::all_of(entries, IsOfASeal) && reserve_.Fits(bytes))) {
      OUTFEED_RETURN_IF_ERROR(CheckWritable());
    }
    rocksdb::WriteBatch batch(bytes);
    for (const Entry& entry : entries) {
      OUTFEED_RETURN_IF_ERROR(
          FromRocksDb(batch.Put(FullKey(entry.partition, entry.key), entry.value)));
    }
    if (entries.empty()) return absl::OkStatus();
    OUTFEED_RETURN_IF_ERROR(database_.Write(batch, /*sync=*/true));
    if (holds_data) upkeep_->NoteWrite();
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<std::string>> Get(std::string_view partition,
                                                 std::string_view key) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto db, database_.Acquire());
    std::string value;
    const rocksdb::Status status = db->Get({}, FullKey(partition, key), &value);
    if (status.IsNotFound()) return std::nullopt;
    OUTFEED_RETURN_IF_ERROR(FromRocksDb(status));
    return value;
  }

  absl::Status Scan(std::string_view partition, std::span<const KeyRange> ranges,
                    Visit visit) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto db, database_.Acquire());
    return ScanRanges(*db, {}, partition, ranges, visit);
  }

  // Key by key, since range tombstones slow every read until they are compacted away. There is no
  // sync: the log is ordered, so the next durable write makes this durable too.
  absl::Status Delete(std::string_view partition, std::span<const KeyRange> ranges) override {
    if (ranges.size() == 1 && ranges[0].begin.empty() && ranges[0].end == KeyRange::All().end) {
      OUTFEED_RETURN_IF_ERROR(DropFilesWithin(partition));
    }
    rocksdb::WriteBatch batch;
    uint64_t freed_bytes = 0;
    absl::Status status;
    const auto write = [&] {
      status.Update(database_.Write(batch, /*sync=*/false));
      batch.Clear();
      if (!status.ok()) return;
      upkeep_->reclaimer().NoteDeletion(partition, {ranges.front().begin, ranges.back().end},
                                        std::exchange(freed_bytes, 0));
    };
    OUTFEED_RETURN_IF_ERROR(
        Scan(partition, ranges, [&](std::string_view key, std::string_view value) {
          freed_bytes += partition.size() + key.size() + value.size();
          status = FromRocksDb(batch.Delete(FullKey(partition, key)));
          if (batch.GetDataSize() >= kDeletionBytes) write();
          return status.ok();
        }));
    if (batch.Count() > 0) write();
    return status;
  }

  absl::StatusOr<bool> CompareAndSet(std::string_view partition, std::string_view key,
                                     const std::optional<std::string>& expected,
                                     std::string_view value) override {
    OUTFEED_RETURN_IF_ERROR(CheckSize(value));
    absl::MutexLock lock(key_mutexes_[absl::HashOf(partition, key) % key_mutexes_.size()]);
    OUTFEED_ASSIGN_OR_RETURN(const auto current, Get(partition, key));
    if (current != expected) return false;
    rocksdb::WriteBatch batch;
    OUTFEED_RETURN_IF_ERROR(FromRocksDb(batch.Put(FullKey(partition, key), value)));
    OUTFEED_RETURN_IF_ERROR(database_.Write(batch, /*sync=*/true));
    return true;
  }

  absl::StatusOr<uint64_t> Size(std::string_view partition,
                                std::span<const KeyRange> ranges) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto db, database_.Acquire());
    uint64_t total = 0;
    for (const KeyRange& range : ranges) {
      OUTFEED_ASSIGN_OR_RETURN(const uint64_t bytes, SizeOf(*db, partition, range));
      total += bytes;
    }
    return total;
  }

  // A full disk does not count, or a load balancer would cut off the calls that make room.
  absl::Status Health() override { return database_.CheckReadable(); }

  void PrepareToFreeSpace() override {
    if (!absl::IsResourceExhausted(CheckWritable())) return;
    reserve_.Spend();
    database_.Recover();
  }

  absl::StatusOr<std::unique_ptr<Snapshot>> TakeSnapshot() override {
    OUTFEED_ASSIGN_OR_RETURN(const uint64_t id, database_.TakeSnapshot());
    return std::make_unique<RocksDbSnapshot>(database_, id);
  }

  Space space() override {
    return {folder_->StoreBytes(), reserve_.free_bytes(), reserve_.wanted_bytes()};
  }

  absl::Status CheckWritable() override {
    absl::Status failure = database_.failure();
    if (!absl::IsDataLoss(failure)) OUTFEED_RETURN_IF_ERROR(reserve_.CheckRoom());
    if (!failure.ok() || !database_.cramped()) return failure;
    return absl::ResourceExhaustedError(
        "the server's disk is full: the store has no room to compact itself; free some space "
        "there, or delete a run");
  }

  absl::Status VerifyFiles() override {
    OUTFEED_ASSIGN_OR_RETURN(const auto db, database_.Acquire());
    return FromRocksDb(db->VerifyChecksum());
  }

 private:
  // Most of a large run lies in files of its own, which go without being read and need no room to
  // go. It may uncover older values, so the rest of the partition must be deleted afterwards.
  absl::Status DropFilesWithin(std::string_view partition) {
    OUTFEED_ASSIGN_OR_RETURN(const auto db, database_.Acquire());
    // A snapshot would lose them too.
    if (!database_.failure().ok() || database_.has_snapshots()) return absl::OkStatus();
    const KeyRange keys = {FullKey(partition, ""), FullKey(partition, KeyRange::All().end)};
    const rocksdb::RangeOpt range(keys.begin, keys.end);
    return FromRocksDb(
        rocksdb::DeleteFilesInRanges(db.get(), db->DefaultColumnFamily(), &range, 1));
  }

  static bool IsOfASeal(const Entry& entry) {
    return entry.key.starts_with(kChunkTag) || entry.key.starts_with(kSegmentTag) ||
           entry.key.starts_with(kIntentTag);
  }

  static absl::Status CheckSize(std::string_view value) {
    if (value.size() <= kMaxValueBytes) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "a value of ", value.size(), " bytes is past the store's limit of ", kMaxValueBytes));
  }

  static absl::StatusOr<uint64_t> SizeOf(rocksdb::DB& db, std::string_view partition,
                                         const KeyRange& range) {
    uint64_t bytes = 0;
    OUTFEED_RETURN_IF_ERROR(ScanRanges(db, {}, partition, {&range, 1}, [&](auto key, auto value) {
      bytes += key.size() + value.size();
      return bytes < kExactSizeBytes;
    }));
    if (bytes < kExactSizeBytes) return bytes;

    // RocksDB's estimate is good for files, but takes all that is in memory to be of one size.
    const KeyRange full = {FullKey(partition, range.begin), FullKey(partition, range.end)};
    const rocksdb::Range span(full.begin, full.end);
    OUTFEED_RETURN_IF_ERROR(FromRocksDb(db.GetApproximateSizes(&span, 1, &bytes)));
    rocksdb::ReadOptions in_memory;
    in_memory.read_tier = rocksdb::kMemtableTier;
    OUTFEED_RETURN_IF_ERROR(
        ScanRanges(db, in_memory, partition, {&range, 1}, [&](auto key, auto value) {
          bytes += key.size() + value.size();
          return true;
        }));
    return std::max(bytes, kExactSizeBytes);
  }

  const std::unique_ptr<DataFolder> folder_;
  DiskReserve reserve_;
  Database database_;
  // Absent only if no write can succeed.
  std::optional<Upkeep> upkeep_;
  std::array<absl::Mutex, 256> key_mutexes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<EmbeddedStore>> OpenRocksDbStore(const std::string& folder,
                                                                const RocksDbOptions& options) {
  OUTFEED_ASSIGN_OR_RETURN(
      auto locked, options.read_only ? DataFolder::Open(folder) : DataFolder::Create(folder));
  if (!locked->HasStore() && DataFolder(locked->unfinished_path()).HasStore()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "a restore or salvage into the data folder ", folder,
        " did not finish; run it again, or remove ", locked->unfinished_path(), " to start empty"));
  }
  auto store = std::make_unique<RocksDbStore>(std::move(locked), options);
  if (const absl::Status opened = store->Open(options); !opened.ok()) {
    return absl::Status(opened.code(),
                        absl::StrCat("opening the data folder ", folder, ": ", opened.message()));
  }
  return store;
}

}  // namespace outfeed
