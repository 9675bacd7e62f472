#ifndef OUTFEED_SERVER_STORE_ROCKSDB_DATABASE_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_DATABASE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/store/rocksdb/rocksdb_options.h"
#include "server/store/rocksdb/sync_mark.h"

namespace rocksdb {
class DB;
class Snapshot;
class WriteBatch;
}  // namespace rocksdb

namespace outfeed {

// Keeps RocksDB open through failures. After a failed write the end of its log is unknown, and the
// one way on that suits every cause is to open it again, as after a crash. Any thread may call it.
class Database {
 public:
  struct Release {
    Database* database = nullptr;
    const Database* held_before = nullptr;
    void operator()(rocksdb::DB*) const;
  };
  // It stays open for as long as this is held, which is within one scope of one thread.
  using Handle = std::unique_ptr<rocksdb::DB, Release>;

  Database(std::string path, const RocksDbOptions& options);
  ~Database();

  // Call it first. If the disk is too full to recover the log, it opens for reading alone.
  absl::Status Open();

  absl::StatusOr<Handle> Acquire();

  absl::Status Write(rocksdb::WriteBatch& batch, bool sync);

  // Why every write is refused, if so.
  absl::Status failure();

  // Whether a compaction has just failed for lack of space.
  bool cramped();

  // Fails if a recovery could not even open it for reading. It does not wait.
  absl::Status CheckReadable();

  // Tries to end a failure other than damage. Other calls wait meanwhile, and snapshots are lost.
  void Recover();

  absl::StatusOr<uint64_t> TakeSnapshot();
  bool has_snapshots();
  // Null if it was lost. Valid while a Handle is held.
  const rocksdb::Snapshot* FindSnapshot(uint64_t id);
  void ReleaseSnapshot(uint64_t id);

 private:
  class Listener;

  absl::Status OpenForReading(std::unique_ptr<rocksdb::DB>& db);
  absl::Status OpenForWriting(std::unique_ptr<rocksdb::DB>& db);
  // So that nothing is read from them, and called durable, which a power cut would still take.
  absl::Status SyncLogs();
  void Fail(const absl::Status& status);

  const std::string path_;
  const RocksDbOptions options_;
  SyncMark mark_;

  absl::Mutex mutex_;
  std::unique_ptr<rocksdb::DB> db_ ABSL_GUARDED_BY(mutex_);
  int handles_ ABSL_GUARDED_BY(mutex_) = 0;
  bool recovering_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<uint64_t, const rocksdb::Snapshot*> snapshots_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_snapshot_id_ ABSL_GUARDED_BY(mutex_) = 0;

  // A lock of its own, since RocksDB's threads report failures while they hold theirs.
  absl::Mutex failure_mutex_;
  absl::Status failure_ ABSL_GUARDED_BY(failure_mutex_);
  absl::Time cramped_until_ ABSL_GUARDED_BY(failure_mutex_) = absl::InfinitePast();
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_DATABASE_H_
