#include "server/store/rocksdb/upkeep.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/base/metrics.h"

namespace outfeed {
namespace {

// In intervals.
constexpr int kPause = 2;
constexpr int kMaxBackoff = 30;
// Up to this size, reclaiming is quick enough to do on the way out.
constexpr uint64_t kMaxBytesAtClose = 256 << 20;

}  // namespace

Upkeep::Upkeep(const DataFolder& folder, Database& database, DiskReserve& reserve,
               absl::Duration interval)
    : folder_(folder), database_(database), reserve_(reserve) {
  if (const auto db = database_.Acquire(); db.ok()) reclaimer_.NoteTombstones(**db);
  Tend();
  tending_.Start("upkeep", Clock(), interval, [this] {
    Tend();
    const uint64_t writes = writes_;
    quiet_for_ = std::exchange(writes_seen_, writes) == writes ? quiet_for_ + 1 : 0;
    ReclaimIfWorthwhile(quiet_for_ >= kPause || !reserve_.CheckRoom().ok());
  });
}

Upkeep::~Upkeep() {
  const bool small = folder_.StoreBytes() <= kMaxBytesAtClose;
  if (!small) reclaimer_.Abandon();
  tending_.Stop();
  if (small) ReclaimIfWorthwhile(/*paused=*/true);
}

void Upkeep::Tend() {
  const uint64_t store_bytes = folder_.StoreBytes();
  if (database_.cramped()) reserve_.Spend();
  reserve_.Adjust(store_bytes);
  const absl::Status room = reserve_.CheckRoom();
  absl::Status writable = database_.failure();
  writable.Update(room);
  Report(writable, store_bytes);
  RecoverIfDue(room.ok());
}

void Upkeep::RecoverIfDue(bool has_room) {
  since_recovery_ = std::min(since_recovery_ + 1, 2 * kMaxBackoff);
  const absl::Status failure = database_.failure();
  if (failure.ok()) {
    if (since_recovery_ > kMaxBackoff) backoff_ = 0;
    return;
  }
  if (since_recovery_ < backoff_ || !(has_room || reserve_.spending())) return;
  // A failure that lasts is when a backup matters most, and each try would end it.
  if (backoff_ > 0 && database_.has_snapshots()) return;
  // What failed with room to spare was a flush that needs more.
  if (absl::IsResourceExhausted(failure) && backoff_ > 0) reserve_.Spend();
  database_.Recover();
  since_recovery_ = 0;
  backoff_ = std::clamp(2 * backoff_, 1, kMaxBackoff);
}

void Upkeep::ReclaimIfWorthwhile(bool paused) {
  const absl::StatusOr<Database::Handle> db = database_.Acquire();
  if (!db.ok() || !database_.failure().ok() || !reclaimer_.IsWorthwhile(**db, paused)) return;
  const bool has_room = reserve_.CheckRoom().ok();
  // A backup's snapshot would keep what was deleted since, and nothing would come back for it.
  if (has_room && database_.has_snapshots()) return;
  if (!has_room) reserve_.Spend();
  reclaimer_.Reclaim(**db, paused);
}

void Upkeep::Report(const absl::Status& writable, uint64_t store_bytes) {
  // Made here, so that a server with another store does not show them.
  static const metrics::Gauge used("outfeed_store_bytes", "The size of the store's files.");
  static const metrics::Gauge free("outfeed_store_free_bytes", "Free space on the store's disk.");
  static const metrics::Gauge taking("outfeed_store_writable", "1 while the store takes batches.");
  used.Set(store_bytes);
  free.Set(reserve_.free_bytes());
  taking.Set(writable.ok() ? 1 : 0);
  if (std::exchange(reported_, writable.code()) == writable.code()) return;
  writable.ok() ? LogInfo("the store takes writes again")
                : LogError(absl::StrCat("the store refuses writes: ", writable.message()));
}

}  // namespace outfeed
