#include "server/store/rocksdb/database.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "rocksdb/db.h"
#include "rocksdb/listener.h"
#include "server/store/data_folder.h"
#include "server/store/rocksdb/rocksdb_settings.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Recovery keeps others waiting, so it gives way to a long scan and is tried again later.
constexpr absl::Duration kWaitForHandles = absl::Seconds(1);
constexpr absl::Duration kCrampedFor = absl::Seconds(2);

// The database that this thread holds a handle of. It may need a second in order to let go.
thread_local const Database* held = nullptr;

std::vector<std::string> FilesEnding(const std::string& folder, std::string_view ending) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; file != end;
       file.increment(error)) {
    if (file->path().native().ends_with(ending)) paths.push_back(file->path());
  }
  return paths;
}

}  // namespace

class Database::Listener : public rocksdb::EventListener {
 public:
  explicit Listener(Database& database) : database_(database) {}

  void OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* error) override {
    // That harms nothing, and RocksDB tries again each second. Seals and deletions must go on
    // meanwhile, since they are what makes it fit.
    if (reason == rocksdb::BackgroundErrorReason::kCompaction && error->IsNoSpace()) {
      absl::MutexLock lock(database_.failure_mutex_);
      database_.cramped_until_ = absl::Now() + kCrampedFor;
      *error = rocksdb::Status::OK();
      return;
    }
    database_.Fail(FromRocksDb(*error));
  }

  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason, rocksdb::Status,
                            bool* by_itself) override {
    *by_itself = false;
  }

 private:
  Database& database_;
};

void Database::Release::operator()(rocksdb::DB*) const {
  held = held_before;
  absl::MutexLock lock(database->mutex_);
  --database->handles_;
}

Database::Database(std::string path, const RocksDbOptions& options)
    : path_(std::move(path)), options_(options), mark_(path_) {}

// Its threads may report a failure until it is closed.
Database::~Database() { db_.reset(); }

absl::Status Database::Open() {
  // Opening for writing replaces the log, so damage must be looked for before that.
  const bool exists = options_.read_only || !FilesEnding(path_, "/CURRENT").empty() ||
                      !FilesEnding(path_, ".sst").empty() || SyncMark::Read(path_) > 0;
  std::unique_ptr<rocksdb::DB> db;
  if (exists) OUTFEED_RETURN_IF_ERROR(OpenForReading(db));
  if (options_.read_only) {
    Fail(absl::FailedPreconditionError("the store is open for reading alone"));
  } else if (absl::Status opened = OpenForWriting(db); !opened.ok()) {
    if (!exists || !absl::IsResourceExhausted(opened)) return opened;
    Fail(opened);
    OUTFEED_RETURN_IF_ERROR(SyncLogs());
    OUTFEED_RETURN_IF_ERROR(OpenForReading(db));
  }
  absl::MutexLock lock(mutex_);
  db_ = std::move(db);
  return absl::OkStatus();
}

absl::Status Database::OpenForReading(std::unique_ptr<rocksdb::DB>& db) {
  rocksdb::Options settings = RocksDbSettings(options_);
  settings.create_if_missing = false;
  OUTFEED_RETURN_IF_ERROR(FromRocksDb(rocksdb::DB::OpenForReadOnly(settings, path_, &db)));
  const uint64_t found = db->GetLatestSequenceNumber();
  const uint64_t synced = std::max(SyncMark::Read(path_), mark_.sequence());
  if (found >= synced) return absl::OkStatus();
  db.reset();
  return DamagedFiles(absl::StrFormat("the last %d synced changes are missing from the log in %s",
                                      synced - found, path_));
}

absl::Status Database::OpenForWriting(std::unique_ptr<rocksdb::DB>& db) {
  db.reset();
  rocksdb::Options settings = RocksDbSettings(options_);
  settings.listeners.push_back(std::make_shared<Listener>(*this));
  return FromRocksDb(rocksdb::DB::Open(settings, path_, &db));
}

absl::Status Database::SyncLogs() {
  for (const std::string& log : FilesEnding(path_, ".log")) OUTFEED_RETURN_IF_ERROR(SyncPath(log));
  return SyncPath(path_);
}

absl::StatusOr<Database::Handle> Database::Acquire() {
  const auto may_enter = [this, inside = held == this]()
                             ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return inside || !recovering_; };
  absl::MutexLock lock(mutex_, absl::Condition(&may_enter));
  if (db_ == nullptr) return failure();
  ++handles_;
  return Handle(db_.get(), {this, std::exchange(held, this)});
}

absl::Status Database::Write(rocksdb::WriteBatch& batch, bool sync) {
  OUTFEED_ASSIGN_OR_RETURN(const Handle db, Acquire());
  OUTFEED_RETURN_IF_ERROR(failure());
  // Counted before the write, since what others add after it may not be synced.
  const uint64_t reached = db->GetLatestSequenceNumber() + batch.Count();
  rocksdb::WriteOptions options;
  options.sync = sync;
  absl::Status status = FromRocksDb(db->Write(options, &batch));
  if (!status.ok()) Fail(status);
  if (status.ok() && sync) mark_.Advance(reached);
  return status;
}

absl::Status Database::failure() {
  absl::MutexLock lock(failure_mutex_);
  return failure_;
}

bool Database::cramped() {
  absl::MutexLock lock(failure_mutex_);
  return absl::Now() < cramped_until_;
}

absl::Status Database::CheckReadable() {
  absl::MutexLock lock(mutex_);
  return db_ != nullptr || recovering_ ? absl::OkStatus() : failure();
}

void Database::Fail(const absl::Status& status) {
  absl::MutexLock lock(failure_mutex_);
  if (!absl::IsDataLoss(failure_)) failure_ = status;
}

void Database::Recover() {
  std::unique_ptr<rocksdb::DB> db;
  {
    const auto settled = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !recovering_; };
    absl::MutexLock lock(mutex_, absl::Condition(&settled));
    const absl::Status failed = failure();
    if (failed.ok() || absl::IsDataLoss(failed) || options_.read_only) return;
    recovering_ = true;
    const auto unused = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return handles_ == 0; };
    if (!mutex_.AwaitWithTimeout(absl::Condition(&unused), kWaitForHandles)) {
      recovering_ = false;
      return;
    }
    for (const auto& [id, snapshot] : std::exchange(snapshots_, {})) db_->ReleaseSnapshot(snapshot);
    db = std::move(db_);
  }
  db.reset();
  {
    absl::MutexLock lock(failure_mutex_);
    failure_ = absl::OkStatus();
  }
  // The failure may have taken the log's end with it, or the whole folder.
  absl::Status opened = OpenForReading(db);
  if (opened.ok()) opened = OpenForWriting(db);
  if (!opened.ok()) {
    Fail(opened);
    if (!absl::IsDataLoss(opened) && SyncLogs().ok()) OpenForReading(db).IgnoreError();
  }
  absl::MutexLock lock(mutex_);
  db_ = std::move(db);
  recovering_ = false;
}

absl::StatusOr<uint64_t> Database::TakeSnapshot() {
  OUTFEED_ASSIGN_OR_RETURN(const Handle db, Acquire());
  const rocksdb::Snapshot* snapshot = db->GetSnapshot();
  absl::MutexLock lock(mutex_);
  snapshots_[++last_snapshot_id_] = snapshot;
  return last_snapshot_id_;
}

bool Database::has_snapshots() {
  absl::MutexLock lock(mutex_);
  return !snapshots_.empty();
}

const rocksdb::Snapshot* Database::FindSnapshot(uint64_t id) {
  absl::MutexLock lock(mutex_);
  const auto found = snapshots_.find(id);
  return found == snapshots_.end() ? nullptr : found->second;
}

void Database::ReleaseSnapshot(uint64_t id) {
  absl::MutexLock lock(mutex_);
  const auto taken = snapshots_.extract(id);
  if (!taken.empty()) db_->ReleaseSnapshot(taken.mapped());
}

}  // namespace outfeed
