// The job logs nothing for `seconds`, or all its ranks go silent without ending.

#include <optional>

#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog::stalled_run {

std::optional<Finding> FindStall(const Rule& rule, const Ranks& ranks) {
  const RankState* last_to_log = nullptr;
  const RankState* last_heard = nullptr;
  const RankState* hindmost = nullptr;
  bool all_gone = true;
  for (const RankState& rank : ranks.ranks) {
    if (rank.progress.has_logged() &&
        (last_to_log == nullptr || rank.logged() > last_to_log->logged())) {
      last_to_log = &rank;
    }
    if (rank.has_ended()) continue;
    all_gone &= ranks.IsGone(rank);
    if (last_heard == nullptr || rank.heard() > last_heard->heard()) last_heard = &rank;
    if (rank.progress.has_step() &&
        (hindmost == nullptr || rank.progress.step() < hindmost->progress.step())) {
      hindmost = &rank;
    }
  }
  if (!rule.on || last_heard == nullptr || ranks.Any(v1::RUN_STATE_FAILED)) return std::nullopt;
  if (all_gone) {
    const absl::Time since = last_heard->heard();
    Finding found = SilenceOf(rule, ranks, *last_heard, since, ranks.HearingLimit(*last_heard));
    found.unheard = true;
    found.blames_rank = false;
    found.Say("Nothing has been heard from the job for ", Lasting(ranks.now - since),
              AfterStep(*last_heard), ", and it did not say that it had ended.");
    return found;
  }
  if (last_to_log == nullptr) return std::nullopt;
  const absl::Duration limit = LoggingLimit(rule, *last_to_log);
  if (ranks.Silence(*last_to_log, last_to_log->logged()) <= limit) return std::nullopt;
  const absl::Time since =
      last_to_log->progress.logged_us() == 0 ? ranks.listening_since : last_to_log->logged();
  const bool lags = hindmost != nullptr && hindmost->progress.step() < last_to_log->progress.step();
  Finding found = SilenceOf(rule, ranks, lags ? *hindmost : *last_to_log, since, limit);
  found.blames_rank = lags;
  found.Say("The job is alive, but has logged nothing for ", Lasting(ranks.now - since),
            AfterStep(*last_to_log),
            lags ? absl::StrCat("; rank ", found.alert.rank(), " is the furthest behind, at step ",
                                Grouped(found.alert.step()))
                 : "",
            ".");
  return found;
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  // A silent rank stalls the others, and then only it is reported.
  const std::string_view cause = silent_rank::kRule.name;
  const bool has_cause = std::ranges::count(ranks.open, cause, &storage::Episode::rule) > 0 ||
                         std::ranges::any_of(findings, [&](const Finding& found) {
                           return found.alert.rule() == cause;
                         });
  if (has_cause || ranks.Any(v1::RUN_STATE_STOPPED)) return;
  if (auto stall = FindStall(rule, ranks)) return findings.push_back(*std::move(stall));
  EndSilences(rule, ranks, /*any_rank=*/true, findings);
}

const RuleType kRule = {
    .name = "stalled_run", .troubles = kHalted, .seconds = 900, .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::stalled_run
