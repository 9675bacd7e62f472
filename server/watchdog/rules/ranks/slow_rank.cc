// A rank takes `limit` times as long for its own part of a step as the others do, which then wait
// for it.

#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog::slow_rank {

// Below this, the difference is not to be told from the machine's noise.
constexpr double kLeastSeconds = 0.02;

double BusySeconds(const storage::RankProgress* rank) {
  return rank->timing().data_seconds() + ComputingSeconds(rank->timing());
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  std::vector<const storage::RankProgress*> alike;
  for (const RankState& rank : ranks.ranks) {
    const storage::RankProgress& own = rank.progress;
    // Others may be stages, or different models.
    if (own.has_timing() && !own.audits().empty() && own.audits(0).replica().is_joined())
      alike.push_back(&own);
  }
  if (alike.size() < 2) return;
  std::ranges::sort(alike, {}, BusySeconds);
  const storage::RankProgress& slowest = *alike.back();
  const storage::RankProgress& usual = *alike[(alike.size() - 1) / 2];
  const double slow = BusySeconds(&slowest);
  const double others = BusySeconds(&usual);
  if (slow < (1 + rule.settings.limit()) / 2 * others) return Settle(rule, ranks, findings);
  if (slow < rule.settings.limit() * others || slow - others < kLeastSeconds) return;
  const bool is_data =
      slowest.timing().data_seconds() - usual.timing().data_seconds() > (slow - others) / 2;
  Raise(rule, ranks, slowest.rank(), slowest.timing().step(),
        {"seconds of a step", slow, rule.settings.limit() * others, others},
        {"slow_rank",
         absl::StrCat("Rank ", slowest.rank(), " takes ", Brief(slow / others),
                      " times as long as the others for its part of a step, and they wait for it."),
         {TimesOf(slowest), TimesOf(usual)},
         is_data ? "Look at what that rank alone does between steps, and at its disk and its share "
                   "of the data."
                 : "Look at that rank's device and what else runs on its host, and at whether its "
                   "batches are larger.",
         is_data ? &slowest.timing().waits_at() : nullptr},
        findings);
}

const RuleType kRule = {.name = "slow_rank",
                        .tells = Tells::kCause,
                        .limit = 1.5,
                        .least_limit = 1,
                        .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::slow_rank
