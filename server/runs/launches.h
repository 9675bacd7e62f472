#ifndef OUTFEED_SERVER_RUNS_LAUNCHES_H_
#define OUTFEED_SERVER_RUNS_LAUNCHES_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/time/time.h"
#include "server/runs/roster.h"
#include "server/runs/run_view.h"

namespace outfeed {

// The ranks that were started together. It is an attempt, or else a reopening: see lineage.h.
struct Launch {
  AttemptInfo info;
  // Indexes into the writers: its ranks in the order in which they started, and then their
  // children.
  std::vector<size_t> writers;
  // When the first of them reached the server.
  absl::Time enrolled;
};

// Groups writers into launches, oldest first, by taking them in the order in which they started.
//
// Launches are derived anew for each reader instead of being stored, so the order in which writers
// reached the server cannot matter: a spool delivered days late falls into its place.
std::vector<Launch> GroupIntoLaunches(std::span<const WriterRecord> writers, absl::Time now);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_LAUNCHES_H_
