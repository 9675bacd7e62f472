// The rules that span an attempt's ranks. They work on pulses, so it does not matter to which
// servers the ranks are connected.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_RANKS_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_RANKS_H_

#include <span>
#include <vector>

#include "absl/time/time.h"
#include "outfeed/v1/run.pb.h"
#include "server/watchdog/rules/finding.h"
#include "server/watchdog/rules/records.pb.h"
#include "server/watchdog/rules/rules.h"

namespace outfeed::watchdog {

struct RankState {
  v1::RunState state = v1::RUN_STATE_RUNNING;
  storage::Pulse pulse;
  // How out of date the pulse may be.
  absl::Duration age;

  // Whether it said so itself.
  bool has_ended() const { return state != v1::RUN_STATE_RUNNING && state != v1::RUN_STATE_LOST; }
};

struct Ranks {
  // In order of rank.
  std::vector<RankState> ranks;
  absl::Time now;
  // No silence counts from before this: the server was down, or could not store anything.
  absl::Time listening_since;
  // The attempt's episodes that are not over.
  std::vector<const storage::Episode*> open;
};

// Whether so long has passed without a word from the rank that JudgeSilence has had its say.
bool IsGone(const Rules& rules, const Ranks& ranks, const RankState& rank);

// Applies "silent_rank" and "stalled_run". A silent rank stalls the others, and then only it is
// reported.
void JudgeSilence(const Rules& rules, const Ranks& ranks, std::vector<Finding>& findings);

// Applies "rank_outlier".
void JudgeOutliers(const Rules& rules, const Ranks& ranks, std::vector<Finding>& findings);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_RANKS_H_
