// A run's rosters: which writer has which slot.

#ifndef OUTFEED_SERVER_RUNS_ROSTER_H_
#define OUTFEED_SERVER_RUNS_ROSTER_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"
#include "server/store/bytes.h"
#include "server/store/store.h"

namespace outfeed {

// Each 64 ranks have shards of their own, so that a large job spreads over partitions.
inline constexpr uint32_t kRanksPerGroup = 64;
inline constexpr uint32_t kShardsPerGroup = 1 << 16;
inline constexpr uint32_t kMaxRank = (1 << 20) - 1;

// Returns the slot of the writer with this id and rank, giving it one if it has none.
absl::StatusOr<Slot> TakeSlot(Store& store, std::string_view run_id, const storage::Member& member);

// All that the store has about one writer.
struct WriterRecord {
  Slot slot;
  storage::Member member;
  // Never null.
  std::shared_ptr<const storage::WriterStatus> status;

  const v1::Writer& writer() const { return member.writer(); }
  // Without its attempt.
  WriterInfo Describe() const;
};

// In order of slot. With `near_rank`, only those in the groups of that rank and of rank 0.
absl::StatusOr<std::vector<WriterRecord>> ReadWriters(
    Store& store, std::string_view run_id, std::optional<uint32_t> near_rank = std::nullopt);

// Fills in the writers and shards of all runs that have the id `view.id`, from the rosters alone.
absl::Status ReadSlots(Store& store, RunView& view);

// The key of a record of one writer, and the writer of such a key.
inline std::string SlotKey(char tag, Slot slot) { return Key(tag, slot.shard, slot.index); }
Slot SlotOfKey(std::string_view key);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_ROSTER_H_
