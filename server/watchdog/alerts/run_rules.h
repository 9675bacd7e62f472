// A run's own rules, as its record holds them. Any thread of any server may call these.

#ifndef OUTFEED_SERVER_WATCHDOG_ALERTS_RUN_RULES_H_
#define OUTFEED_SERVER_WATCHDOG_ALERTS_RUN_RULES_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/runs/catalog.h"

namespace outfeed::watchdog {

// Those that the attempt set for itself, with those set by hand laid over them. An empty id stands
// for side jobs, which follow the job's rules unless they have set their own.
absl::StatusOr<v1::RuleSet> OwnRules(const storage::RunRecord& run, std::string_view attempt_id);

// For SetRules. Without `merge` it drops the job's too. It blocks.
absl::Status SetRulesByHand(Store& store, std::string_view run_id, const v1::RuleSet& rules,
                            bool merge);

// For Batch.rules_json. It changes no other attempt's rules. It blocks.
absl::Status SetRulesOfJob(Catalog& catalog, std::string_view run_id, std::string_view attempt_id,
                           std::string_view json);

absl::StatusOr<v1::RuleSet> ReadOwnRules(Store& store, std::string_view run_id,
                                         std::string_view attempt_id);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_ALERTS_RUN_RULES_H_
