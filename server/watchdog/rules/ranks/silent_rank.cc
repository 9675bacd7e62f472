// For `seconds` nothing is heard from a rank while others live, or it logs nothing while they go
// on.

#include <span>

#include "server/watchdog/rules/history.h"
#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog::silent_rank {

constexpr size_t kMaxRanksListed = 100;

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  if (ranks.Any(v1::RUN_STATE_STOPPED)) return;
  size_t ended = 0;
  absl::Time last_heard = absl::InfinitePast();
  const storage::RankProgress* leader = nullptr;
  for (const RankState& rank : ranks.ranks) {
    ended += rank.has_ended();
    last_heard = std::max(last_heard, rank.heard());
    if (rank.progress.has_step() && (leader == nullptr || rank.progress.step() > leader->step())) {
      leader = &rank.progress;
    }
  }
  const auto is_unheard = [&](const RankState& rank) {
    return ranks.IsGone(rank) &&
           (ended > 0 || last_heard - rank.heard() - rank.age > ranks.HearingLimit(rank) / 2);
  };
  // It is connected, but its training has stopped while another rank's goes on.
  const auto is_left_behind = [&](const RankState& rank) {
    const absl::Duration limit = LoggingLimit(rule, rank);
    return leader != nullptr && rank.progress.strides() >= 2 &&
           absl::FromUnixMicros(leader->moved_us()) - rank.logged() > limit / 2 + rank.age &&
           ranks.Silence(rank, rank.logged()) > limit &&
           StepsBetween(rank.progress.step(), leader->step()) > 2 * rank.progress.longest_stride();
  };
  std::vector<const RankState*> silent;
  for (const RankState& rank : ranks.ranks) {
    if (!rank.has_ended() && (is_unheard(rank) || is_left_behind(rank))) silent.push_back(&rank);
  }
  // When one rank fails, its launcher kills the others. That is no news.
  if (!rule.on || silent.empty() || (ranks.Any(v1::RUN_STATE_FAILED) && silent.size() > ended)) {
    return EndSilences(rule, ranks, /*any_rank=*/false, findings);
  }

  const RankState& first = *silent.front();
  const bool unheard = is_unheard(first);
  const absl::Time since = unheard ? first.heard() : first.logged();
  Finding& found = findings.emplace_back(SilenceOf(
      rule, ranks, first, since, unheard ? ranks.HearingLimit(first) : LoggingLimit(rule, first)));
  found.unheard = unheard;
  for (const RankState* rank : std::span(silent).first(std::min(silent.size(), kMaxRanksListed))) {
    found.alert.mutable_evidence()->add_ranks(rank->progress.rank());
  }
  found.Say("Nothing has ", unheard ? "been heard from" : "been logged by", " rank ",
            first.progress.rank(), " for ", Lasting(ranks.now - since), AfterStep(first),
            silent.size() > 1
                ? absl::StrCat(", nor from ", Counted(silent.size() - 1, "other rank"))
                : "",
            unheard ? ""
                    : absl::StrCat(", while rank ", leader->rank(), " has reached step ",
                                   Grouped(leader->step())),
            ".");
}

const RuleType kRule = {
    .name = "silent_rank", .priority = 1, .troubles = kHalted, .seconds = 60, .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::silent_rank
