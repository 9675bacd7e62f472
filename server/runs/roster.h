// A run's rosters: which writer has which seat.

#ifndef OUTFEED_SERVER_RUNS_ROSTER_H_
#define OUTFEED_SERVER_RUNS_ROSTER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"
#include "server/store/store.h"

namespace outfeed {

// Each 64 ranks have shards of their own, so that a large job spreads over partitions.
inline constexpr uint32_t kRanksPerGroup = 64;
inline constexpr uint32_t kShardsPerGroup = 1 << 16;
inline constexpr uint32_t kMaxRank = (1 << 20) - 1;

// Returns the seat of the writer with this id and rank, giving it one if it has none.
absl::StatusOr<Seat> TakeSeat(Store& store, std::string_view run_id, const storage::Member& member);

// Fills in the writers, attempts and shards of the run `view.id`.
absl::Status ReadRosters(Store& store, RunView& view);

// The same, from only the groups of rank 0 and of this rank. They are enough to tell the attempt of
// a writer that has a launch id.
absl::Status ReadRostersNear(Store& store, uint32_t rank, RunView& view);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_ROSTER_H_
