#include "server/store/rocksdb_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "rocksdb/cache.h"
#include "rocksdb/db.h"
#include "rocksdb/filter_policy.h"
#include "rocksdb/table.h"
#include "server/log/log.h"
#include "server/store/space_reclaimer.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr char kSubfolder[] = "/store";

absl::Status Convert(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsCorruption()) {
    return absl::DataLossError(absl::StrCat("the store is damaged: ", status.ToString()));
  }
  if (status.IsNoSpace()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server's disk is full: ", status.ToString()));
  }
  return absl::UnavailableError(absl::StrCat("the store failed: ", status.ToString()));
}

std::string FullKey(std::string_view partition, std::string_view key) {
  return absl::StrCat(partition, std::string_view("\0", 1), key);
}

// Sends RocksDB's errors to the server's log, in place of a growing file in the data folder.
class ErrorLogger : public rocksdb::Logger {
 public:
  ErrorLogger() : Logger(rocksdb::InfoLogLevel::ERROR_LEVEL) {}

  using Logger::Logv;
  void LogHeader(const char*, va_list) override {}
  void Logv(const char* format, va_list arguments) override {
    std::array<char, 1024> text;
    std::vsnprintf(text.data(), text.size(), format, arguments);
    LogError(absl::StrCat("RocksDB: ", text.data()));
  }
};

rocksdb::Options DatabaseOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.info_log = std::make_shared<ErrorLogger>();
  options.stats_dump_period_sec = 0;
  // The default mode would drop, without a word, all that follows a damaged record of the log.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.track_and_verify_wals_in_manifest = true;
  // Preallocation would make a small store take tens of megabytes.
  options.allow_fallocate = false;
  options.max_open_files = 256;
  options.write_buffer_size = 24 << 20;
  options.max_write_buffer_number = 3;
  options.target_file_size_base = 32 << 20;
  // What stays is compressed already, and the journal does not stay.
  options.compression = rocksdb::kNoCompression;
  options.bytes_per_sync = 1 << 20;
  // Spinning while another write syncs would take CPU from ingest.
  options.enable_write_thread_adaptive_yield = false;

  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(32 << 20, /*num_shard_bits=*/2);
  table.cache_index_and_filter_blocks = true;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

// An exclusive lock on a folder, held until destruction.
class FolderLock {
 public:
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(const std::string& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder + kSubfolder, error);
    if (error) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the data folder ", folder, " cannot be made (", error.message(), "); see --data"));
    }
    auto lock = std::make_unique<FolderLock>();
    lock->descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock->descriptor_ < 0) {
      return absl::ErrnoToStatus(errno, absl::StrCat("opening the data folder ", folder));
    }
    // Where the file system has no such locks, RocksDB's own still keeps a second server out.
    if (flock(lock->descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return absl::FailedPreconditionError(
          absl::StrCat("the data folder ", folder,
                       " is locked: it is in use by another outfeed-server; stop that one, or "
                       "choose another folder with --data"));
    }
    return lock;
  }

  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

 private:
  int descriptor_ = -1;
};

class RocksDbStore : public Store {
 public:
  RocksDbStore(std::unique_ptr<FolderLock> lock, std::unique_ptr<rocksdb::DB> db)
      : lock_(std::move(lock)), db_(std::move(db)), reclaimer_(*db_) {}

  absl::Status Insert(std::span<const Entry> entries) override {
    size_t bytes = 0;
    for (const Entry& entry : entries) {
      OUTFEED_RETURN_IF_ERROR(CheckSize(entry.value));
      bytes += entry.partition.size() + entry.key.size() + entry.value.size() + 16;
    }
    rocksdb::WriteBatch batch(bytes);
    for (const Entry& entry : entries) {
      OUTFEED_RETURN_IF_ERROR(Convert(batch.Put(FullKey(entry.partition, entry.key), entry.value)));
    }
    return entries.empty() ? absl::OkStatus() : Write(batch, /*sync=*/true);
  }

  absl::StatusOr<std::optional<std::string>> Get(std::string_view partition,
                                                 std::string_view key) override {
    std::string value;
    const rocksdb::Status status = db_->Get({}, FullKey(partition, key), &value);
    if (status.IsNotFound()) return std::nullopt;
    OUTFEED_RETURN_IF_ERROR(Convert(status));
    return value;
  }

  absl::Status Scan(std::string_view partition, std::span<const KeyRange> ranges,
                    absl::FunctionRef<bool(std::string_view, std::string_view)> visit) override {
    // The bound keeps the iterator from wading through deleted keys beyond each range.
    std::string end;
    rocksdb::Slice bound;
    rocksdb::ReadOptions options;
    options.iterate_upper_bound = &bound;
    // Most of what is scanned is the journal, which is read once and deleted.
    options.fill_cache = false;
    std::unique_ptr<rocksdb::Iterator> it;
    for (const KeyRange& range : ranges) {
      end = FullKey(partition, range.end);
      bound = end;
      if (it == nullptr) it.reset(db_->NewIterator(options));
      for (it->Seek(FullKey(partition, range.begin)); it->Valid(); it->Next()) {
        const std::string_view key = it->key().ToStringView().substr(partition.size() + 1);
        if (!visit(key, it->value().ToStringView())) return absl::OkStatus();
      }
      OUTFEED_RETURN_IF_ERROR(Convert(it->status()));
    }
    return absl::OkStatus();
  }

  // Key by key, since range tombstones slow every read until they are compacted away. There is no
  // sync: the log is ordered, so the next durable write makes this durable too.
  absl::Status Delete(std::string_view partition, std::span<const KeyRange> ranges) override {
    rocksdb::WriteBatch batch;
    rocksdb::Status added;
    OUTFEED_RETURN_IF_ERROR(
        Scan(partition, ranges, [&](std::string_view key, std::string_view value) {
          const std::string full_key = FullKey(partition, key);
          reclaimer_.NoteDeletion(full_key, partition.size() + 2, full_key.size() + value.size());
          added = batch.Delete(full_key);
          return added.ok();
        }));
    OUTFEED_RETURN_IF_ERROR(Convert(added));
    return batch.Count() == 0 ? absl::OkStatus() : Write(batch, /*sync=*/false);
  }

  absl::StatusOr<bool> CompareAndSet(std::string_view partition, std::string_view key,
                                     const std::optional<std::string>& expected,
                                     std::string_view value) override {
    OUTFEED_RETURN_IF_ERROR(CheckSize(value));
    absl::MutexLock lock(key_mutexes_[absl::HashOf(partition, key) % key_mutexes_.size()]);
    OUTFEED_ASSIGN_OR_RETURN(const auto current, Get(partition, key));
    if (current != expected) return false;
    rocksdb::WriteBatch batch;
    OUTFEED_RETURN_IF_ERROR(Convert(batch.Put(FullKey(partition, key), value)));
    OUTFEED_RETURN_IF_ERROR(Write(batch, /*sync=*/true));
    return true;
  }

 private:
  static absl::Status CheckSize(std::string_view value) {
    if (value.size() <= kMaxValueBytes) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "a value of ", value.size(), " bytes is past the store's limit of ", kMaxValueBytes));
  }

  absl::Status Write(rocksdb::WriteBatch& batch, bool sync) {
    rocksdb::WriteOptions options;
    options.sync = sync;
    reclaimer_.NoteWrite();
    return Convert(db_->Write(options, &batch));
  }

  const std::unique_ptr<FolderLock> lock_;
  const std::unique_ptr<rocksdb::DB> db_;
  SpaceReclaimer reclaimer_;
  std::array<absl::Mutex, 256> key_mutexes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenRocksDbStore(const std::string& folder) {
  OUTFEED_ASSIGN_OR_RETURN(auto lock, FolderLock::Take(folder));
  std::unique_ptr<rocksdb::DB> db;
  const absl::Status opened =
      Convert(rocksdb::DB::Open(DatabaseOptions(), folder + kSubfolder, &db));
  if (!opened.ok()) {
    return absl::Status(opened.code(),
                        absl::StrCat("opening the data folder ", folder, ": ", opened.message()));
  }
  return std::make_unique<RocksDbStore>(std::move(lock), std::move(db));
}

}  // namespace outfeed
