#ifndef OUTFEED_SERVER_RUNS_ATTEMPTS_H_
#define OUTFEED_SERVER_RUNS_ATTEMPTS_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"

namespace outfeed {

struct AttemptGrouping {
  // Oldest first.
  std::vector<AttemptInfo> attempts;
  // For each member, its index in `attempts` or WriterInfo::kNoAttempt.
  std::vector<size_t> attempt_of;
};

// Groups a run's writers into attempts by taking them in the order in which they started.
//
// Attempts are derived anew for each reader instead of being stored, so the order in which writers
// reached the server cannot matter: a spool delivered days late falls into its place.
AttemptGrouping GroupIntoAttempts(std::span<const storage::Member* const> members);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_ATTEMPTS_H_
