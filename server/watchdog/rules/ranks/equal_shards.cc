// Parts of a weight that is split over ranks begin with the same values.

#include <map>

#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog::equal_shards {

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  std::map<uint64_t, const storage::RankProgress*> first_with;
  for (const RankState& rank : ranks.ranks) {
    const storage::RankProgress& own = rank.progress;
    if (own.audits().empty() || own.audits(0).replica().shards() == 0) continue;
    const v1::Replica& replica = own.audits(0).replica();
    const storage::RankProgress& other =
        *first_with.try_emplace(replica.shards(), &own).first->second;
    if (other.audits(0).replica().shard_group() == replica.shard_group()) continue;
    // With no wrapper, ranks are shards of one model only if they work on the same batch.
    const bool share_data = own.opening().hashes_size() > 0 &&
                            std::ranges::equal(own.opening().hashes(), other.opening().hashes());
    if (!replica.is_joined() && !share_data) continue;
    Raise(rule, ranks, own.rank(), own.audits(0).step(), {"distance between the shards", 0},
          {"equal_shards",
           absl::StrCat("Ranks ", other.rank(), " and ", own.rank(),
                        " hold different parts of the weights, but began with the same values."),
           {"Their shards had the same fingerprint before the first update, so part of the model "
            "is a copy of another."},
           "Initialise the weights before splitting them, or give each shard's rank its own seed."},
          findings);
    return;
  }
}

const RuleType kRule = {.name = "equal_shards", .tells = Tells::kCause, .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::equal_shards
