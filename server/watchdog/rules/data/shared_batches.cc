// Ranks that should each have their own part of the data have the same.

#include <map>

#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/rules/report_history.h"

namespace outfeed::watchdog::shared_batches {

// Without a wrapper, only ranks that are copies of each other are known to gain nothing from it.
bool ShouldDiffer(const v1::Replica& one, const v1::Replica& other) {
  if (!one.has_data_group() || !other.has_data_group() || one.data_group() == other.data_group())
    return false;
  return one.is_joined() ||
         (!one.sketch().empty() && std::ranges::equal(one.sketch(), other.sketch()));
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  std::map<std::vector<uint64_t>, const storage::RankProgress*> first_with;
  for (const RankState& rank : ranks.ranks) {
    const storage::RankProgress& own = rank.progress;
    const auto& hashes = own.opening().hashes();
    if (hashes.size() < kOpeningBatches || own.audits().empty()) continue;
    const storage::RankProgress& other =
        *first_with.try_emplace({hashes.begin(), hashes.end()}, &own).first->second;
    if (!ShouldDiffer(own.audits(0).replica(), other.audits(0).replica())) continue;
    Raise(
        rule, ranks, own.rank(), own.audits(0).step(), {"batches in a row", kOpeningBatches},
        {"shared_batches",
         absl::StrCat("Ranks ", other.rank(), " and ", own.rank(),
                      " train on the same batches, so one of them adds nothing."),
         {absl::StrCat("Their first ", kOpeningBatches, " batches have the same fingerprints.")},
         "Give each rank its own part of the data, as with a DistributedSampler, or its own seed."},
        findings);
    return;
  }
}

const RuleType kRule = {.name = "shared_batches", .tells = Tells::kCause, .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::shared_batches
