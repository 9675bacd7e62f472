#include "server/series/sealer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/time/clock.h"
#include "server/base/metrics.h"
#include "server/runs/catalog.h"
#include "server/runs/deletions.h"
#include "server/runs/roster.h"
#include "server/series/seal.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr absl::Duration kMaxJournalAge = absl::Seconds(10);
// Reading a batch back costs about as much as reading this many more bytes of one.
constexpr size_t kBatchWeight = 1 << 10;
constexpr size_t kWeightToSeal = 2 << 20;
constexpr size_t kWeightToPause = 12 << 20;
constexpr size_t kEverything = std::numeric_limits<size_t>::max();

const metrics::Latency kSealTime("outfeed_seal_seconds", "The time that a seal takes.");
const metrics::Gauge kBacklog("outfeed_seal_backlog_bytes",
                              "The journal that waits to be sealed, with 1 KiB for each batch.");

SealOptions OptionsFor(const storage::RunRecord& run, const ShardId& shard) {
  SealOptions options;
  for (const Slot slot : PurgedSlots(run)) {
    if (slot.shard == shard.number) options.purged.set(slot.index);
  }
  return options;
}

}  // namespace

Sealer::Sealer(BlobCache& blobs, int threads)
    : blobs_(blobs), scheduler_(blobs.store(), "sealing", threads, [this](const ShardId& shard) {
        absl::StatusOr<absl::Duration> again = Visit(shard);
        // A shard that cannot be sealed must still take its writers' data.
        if (!again.ok()) Lighten(shard, kEverything);
        return again;
      }) {}

void Sealer::NoteBatches(const ShardId& shard, size_t batches, size_t bytes) {
  size_t weight = bytes + batches * kBatchWeight;
  kBacklog.Add(weight);
  {
    absl::MutexLock lock(mutex_);
    weight = backlogs_[shard].weight += weight;
  }
  scheduler_.Wake(shard, weight >= kWeightToSeal ? absl::ZeroDuration() : kMaxJournalAge);
}

bool Sealer::PauseIfBehind(const ShardId& shard, std::function<void()> resume) {
  absl::MutexLock lock(mutex_);
  const auto backlog = backlogs_.find(shard);
  if (backlog == backlogs_.end() || backlog->second.weight < kWeightToPause) return false;
  backlog->second.paused.push_back(std::move(resume));
  return true;
}

absl::Status Sealer::ErasePurged(const storage::RunRecord& run, const ShardId& shard) {
  // A visit collects the segments that this retires.
  OUTFEED_ASSIGN_OR_RETURN(const auto lease, scheduler_.Hold(shard));
  SealOptions options = OptionsFor(run, shard);
  options.merges_all = true;
  for (SealResult result{.more = true}; result.more; options.merges_all &= !result.committed) {
    OUTFEED_ASSIGN_OR_RETURN(result, Seal(blobs_, shard, absl::Now(), options));
  }
  scheduler_.Wake(shard, options.grace);
  return absl::OkStatus();
}

void Sealer::Drain(absl::Duration timeout) {
  draining_ = true;
  scheduler_.Drain(timeout);
}

absl::StatusOr<absl::Duration> Sealer::Visit(const ShardId& shard) {
  Store& store = blobs_.store();
  OUTFEED_ASSIGN_OR_RETURN(const auto run, ReadRunRecord(store, shard.run_id));
  if (run.deleted_us() != 0) {
    Lighten(shard, kEverything);
    store.PrepareToFreeSpace();
    // A writer that was connected at the deletion may have stored more since the first purge.
    OUTFEED_RETURN_IF_ERROR(store.Delete(shard.partition(), std::array{KeyRange::All()}));
    OUTFEED_RETURN_IF_ERROR(PurgeRun(store, shard.run_id));
    return absl::InfiniteDuration();
  }

  size_t weight_before = 0;
  {
    absl::MutexLock lock(mutex_);
    weight_before = backlogs_[shard].weight;
  }
  SealOptions options = OptionsFor(run, shard);
  if (draining_) options.grace = absl::ZeroDuration();
  const absl::Time began = absl::Now();
  OUTFEED_ASSIGN_OR_RETURN(const SealResult result, Seal(blobs_, shard, began, options));
  if (result.committed) kSealTime.Observe(absl::ToChronoNanoseconds(absl::Now() - began));
  Lighten(shard, result.more ? result.journal_bytes : weight_before);
  if (result.more) return absl::ZeroDuration();
  if (result.committed) return options.grace;
  OUTFEED_ASSIGN_OR_RETURN(const bool left,
                           CollectGarbage(blobs_, shard, absl::Now() - options.grace));
  return left ? std::max(options.grace, absl::Milliseconds(100)) : absl::InfiniteDuration();
}

void Sealer::Lighten(const ShardId& shard, size_t weight) {
  std::vector<std::function<void()>> resumed;
  {
    absl::MutexLock lock(mutex_);
    Backlog& backlog = backlogs_[shard];
    weight = std::min(backlog.weight, weight);
    backlog.weight -= weight;
    kBacklog.Add(-static_cast<double>(weight));
    if (backlog.weight < kWeightToPause) resumed.swap(backlog.paused);
    if (backlog.weight == 0) backlogs_.erase(shard);
  }
  for (const auto& resume : resumed) resume();
}

absl::Status PurgeRun(Store& store, std::string_view run_id) {
  RunView run{.id = std::string(run_id)};
  OUTFEED_RETURN_IF_ERROR(ReadSlots(store, run));
  for (const auto& [shard, slots] : run.shards) {
    OUTFEED_RETURN_IF_ERROR(
        store.Delete(ShardId{run.id, shard}.partition(), std::array{KeyRange::All()}));
  }
  const KeyRange tombstone = KeyRange::Only(Key(kRunTag));
  return store.Delete(
      RunPartition(run_id),
      std::array{KeyRange{"", tombstone.begin}, KeyRange{tombstone.end, KeyRange::All().end}});
}

}  // namespace outfeed
