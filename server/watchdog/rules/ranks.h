// What a rule is shown of all the ranks of an attempt.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_RANKS_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_RANKS_H_

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "outfeed/v1/run.pb.h"
#include "server/watchdog/rules/diagnosis.h"
#include "server/watchdog/rules/finding.h"

namespace outfeed::watchdog {

struct RankState {
  v1::RunState state = v1::RUN_STATE_RUNNING;
  storage::RankProgress progress;
  // How out of date that may be.
  absl::Duration age;

  // Whether it said so itself.
  bool has_ended() const { return state != v1::RUN_STATE_RUNNING && state != v1::RUN_STATE_LOST; }
  absl::Time heard() const { return absl::FromUnixMicros(progress.heard_us()); }
  absl::Time logged() const { return absl::FromUnixMicros(progress.logged_us()); }
};

struct Ranks {
  // In order of rank.
  std::vector<RankState> ranks;
  absl::Time now;
  // No silence counts from before this: the server was down, or could not store anything.
  absl::Time listening_since;
  // The `seconds` of "silent_rank".
  absl::Duration patience;
  // The attempt's episodes that are not over.
  std::vector<const storage::Episode*> open;
  v1::Attempt attempt;
  // Of all the run's attempts.
  std::vector<const storage::Note*> notes;

  bool Any(v1::RunState state) const {
    return std::ranges::count(ranks, state, &RankState::state) > 0;
  }

  absl::Duration Silence(const RankState& rank, absl::Time since) const {
    return now - std::max(since + rank.age, listening_since);
  }
  // Idle clients send a heartbeat every 10 seconds, so a connected one may miss two.
  absl::Duration HearingLimit(const RankState& rank) const {
    return rank.progress.connected() ? std::max(patience, absl::Seconds(25)) : patience;
  }
  bool IsGone(const RankState& rank) const {
    return Silence(rank, rank.heard()) > HearingLimit(rank);
  }
};

// Begins the rule's episode, unless that is open or the rule is off. Returns its finding, or null.
Finding* Raise(const Rule& rule, const Ranks& ranks, uint32_t rank, int64_t step,
               const Evidence& evidence, const Diagnosis& cause, std::vector<Finding>& findings);

// Ends it, if it is open.
void Settle(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings);

double ComputingSeconds(const storage::Timing& timing);

// "A step of rank 3 takes 0.2 s for data, ...".
std::string TimesOf(const storage::RankProgress& rank);

// Of an attempt that has failed.
Diagnosis DiagnoseCrash(const v1::Attempt& attempt, std::span<const storage::Note* const> notes);

// The rest is for the rules on silence.

// A job that has paused before, to evaluate or to save, may do so again.
absl::Duration LoggingLimit(const Rule& rule, const RankState& rank);

// " after step 4,312", or nothing.
std::string AfterStep(const RankState& rank);

Finding SilenceOf(const Rule& rule, const Ranks& ranks, const RankState& rank, absl::Time since,
                  absl::Duration limit);

// Ends the rule's episodes if their rank, or with `any_rank` any, has been heard from.
void EndSilences(const Rule& rule, const Ranks& ranks, bool any_rank,
                 std::vector<Finding>& findings);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_RANKS_H_
