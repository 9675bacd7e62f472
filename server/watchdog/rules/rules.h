// The rules' settings. watchdog.proto says how they are written.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_RULES_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_RULES_H_

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/watchdog/rules/rule.h"

namespace outfeed::watchdog {

// Fails, listing the rules, unless there is one of this name.
absl::Status CheckRuleName(std::string_view name);

// The rules that apply to a run. It never changes.
class Rules {
 public:
  // Both have passed CheckRules.
  Rules(const v1::RuleSet& server, const v1::RuleSet& run);
  Rules(const Rules&) = delete;

  std::span<const Rule> all() const { return rules_; }
  // Of a type that users do not add.
  const Rule& operator[](const RuleType& type) const;

  ScalarRole RoleOf(std::string_view name) const;
  // It changes when RoleOf may.
  uint32_t loss_names_key() const { return loss_names_key_; }

  // Whether one of these rules is on, and has `names` that cover the series.
  static bool Names(std::span<const Rule* const> rules, std::string_view name) {
    return std::ranges::any_of(rules, [&](const Rule* rule) { return rule->Covers(name, false); });
  }

  v1::RuleSet Describe() const;

  // Those that have each handler, in order of priority.
  std::vector<const Rule*> on_scalar, on_tensor, on_loss, on_gradient_norm, on_gradient, on_report,
      on_audit, on_ranks;

 private:
  std::vector<Rule> rules_;
  std::vector<Pattern> loss_names_;
  uint32_t loss_names_key_ = 0;
};

absl::Status CheckRules(const v1::RuleSet& rules);

// Reads a RuleSet and checks it.
absl::StatusOr<v1::RuleSet> ParseRules(std::string_view json);

// Makes `under` mean what `over` would when laid over it.
void MergeRules(const v1::RuleSet& over, v1::RuleSet& under);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_RULES_H_
