// Gathers how an attempt's ranks stand, from this server's writers and from the store.

#ifndef OUTFEED_SERVER_WATCHDOG_RANK_PROGRESS_H_
#define OUTFEED_SERVER_WATCHDOG_RANK_PROGRESS_H_

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/runs/run_view.h"
#include "server/store/store.h"
#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog {

using ProgressByRank = std::map<uint32_t, storage::RankProgress>;

// Combines two accounts of one rank.
void MergeProgress(storage::RankProgress from, storage::RankProgress& into);

// Of the run's latest attempt. Where the store is shared, it first publishes `own` in the name of
// `server`, and takes other servers' accounts to be `their_age` old. It blocks.
absl::StatusOr<std::vector<RankState>> GatherRanks(Store& store, const RunView& run,
                                                   const v1::Attempt& attempt, uint64_t server,
                                                   ProgressByRank own, absl::Duration their_age);

absl::Status DeleteProgress(Store& store, std::string_view run_id);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RANK_PROGRESS_H_
