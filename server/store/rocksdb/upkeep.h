#ifndef OUTFEED_SERVER_STORE_ROCKSDB_UPKEEP_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_UPKEEP_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/base/periodic_task.h"
#include "server/store/data_folder.h"
#include "server/store/rocksdb/database.h"
#include "server/store/rocksdb/disk_reserve.h"
#include "server/store/rocksdb/space_reclaimer.h"

namespace outfeed {

// The embedded store's own thread: it keeps the reserve, reclaims space, recovers from failed
// writes, and reports how things stand. Any thread may call it.
class Upkeep {
 public:
  Upkeep(const DataFolder& folder, Database& database, DiskReserve& reserve,
         absl::Duration interval);
  // Reclaims on the way out, if that is quick.
  ~Upkeep();

  void NoteWrite() { writes_.fetch_add(1, std::memory_order_relaxed); }
  SpaceReclaimer& reclaimer() { return reclaimer_; }

 private:
  void Tend();
  void RecoverIfDue(bool has_room);
  void ReclaimIfWorthwhile(bool paused);
  void Report(const absl::Status& writable, uint64_t store_bytes);

  const DataFolder& folder_;
  Database& database_;
  DiskReserve& reserve_;
  SpaceReclaimer reclaimer_;
  std::atomic<uint64_t> writes_ = 0;

  // These belong to the thread, and count in intervals.
  uint64_t writes_seen_ = 0;
  int quiet_for_ = 0;
  int backoff_ = 0;
  int since_recovery_ = 0;
  absl::StatusCode reported_ = absl::StatusCode::kOk;

  PeriodicTask tending_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_UPKEEP_H_
