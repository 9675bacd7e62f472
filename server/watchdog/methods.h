#ifndef OUTFEED_SERVER_WATCHDOG_METHODS_H_
#define OUTFEED_SERVER_WATCHDOG_METHODS_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/api/method_table.h"
#include "server/query/scope.h"

namespace outfeed::watchdog {

// What the methods work with. What it refers to must outlive the table.
struct MethodParts {
  QueryParts query;
  const v1::RuleSet& server_rules;
  // Stores the raw tensors that this server holds of a run.
  std::function<absl::Status(const std::string& run_id)> flush_tensors;
  // Has this server take up a run's new rules.
  std::function<absl::Status(const std::string& run_id)> refresh_rules;
};

void AddMethods(const MethodParts& parts, WorkPool& read_pool, WorkPool& write_pool,
                MethodTable& table);

// FindWhy under the run's rules, for its latest attempt if `attempt_id` is empty.
absl::Status Explain(const QueryParts& parts, const v1::RuleSet& server_rules, const Call& call,
                     const RunView& run, std::string_view attempt_id, v1::GetWhyResponse& why);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_METHODS_H_
