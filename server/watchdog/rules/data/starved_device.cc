// Most ranks spend `limit` of each step waiting for data.

#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog::starved_device {

// Below this, the waiting costs too little to be told from the machine's noise.
constexpr double kLeastSeconds = 0.02;

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  const storage::RankProgress* first = nullptr;
  size_t timed = 0;
  size_t starved = 0;
  double highest = 0;
  for (const RankState& rank : ranks.ranks) {
    const storage::Timing& timing = rank.progress.timing();
    if (!rank.progress.has_timing() || timing.is_agent()) continue;
    ++timed;
    const double share = timing.data_seconds() / (timing.data_seconds() + ComputingSeconds(timing));
    highest = std::max(highest, share);
    if (!(share >= rule.settings.limit()) || timing.data_seconds() < kLeastSeconds) continue;
    if (starved++ == 0) first = &rank.progress;
  }
  if (timed > 0 && highest < rule.settings.limit() / 2) Settle(rule, ranks, findings);
  if (first == nullptr || 2 * starved <= timed) return;
  const storage::Timing& timing = first->timing();
  const double share = timing.data_seconds() / (timing.data_seconds() + ComputingSeconds(timing));
  Raise(rule, ranks, first->rank(), timing.step(),
        {"share of a step", share, rule.settings.limit()},
        {"starved_device",
         absl::StrCat("The device is idle for ", Percent(share),
                      " of each step, while the job waits for data."),
         {TimesOf(*first)},
         "Give the DataLoader more workers, prepare the data beforehand, or move this work out of "
         "the loop.",
         &timing.waits_at()},
        findings);
}

const RuleType kRule = {.name = "starved_device",
                        .tells = Tells::kCause,
                        .limit = 0.5,
                        .greatest_limit = 1,
                        .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::starved_device
