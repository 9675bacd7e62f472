#ifndef OUTFEED_SERVER_WATCHDOG_RULES_FINDING_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_FINDING_H_

#include <cstdint>
#include <string_view>

#include "outfeed/v1/watchdog.pb.h"
#include "server/watchdog/rules/rules.h"

namespace outfeed::watchdog {

// A rule's word that an episode has begun, or that it is over. Many ranks and servers may say the
// same; the ledger makes one alert of it.
struct Finding {
  Finding(const Rule& rule, std::string_view name, int64_t step, uint32_t rank)
      : kind(rule.kind),
        rule_key(rule.key),
        per_series(rule.per_series),
        stops(rule.stops),
        position(step) {
    alert.set_rule(RuleName(rule.kind));
    alert.set_name(name);
    alert.set_step(step);
    alert.set_rank(rank);
  }

  RuleKind kind;
  uint32_t rule_key;
  bool per_series;
  bool stops;
  bool over = false;
  // Its writer has reported this episode before.
  bool reminder = false;
  // The step; or for the rules on silence, the time in microseconds.
  int64_t position;
  // The batch that showed it, and when that was logged by its writer's clock. 0 if none did.
  uint64_t batch = 0;
  int64_t logged_ms = 0;
  // Of a non-finite value.
  v1::Phase phase = v1::PHASE_UNSPECIFIED;
  // For the rules on silence: not even heartbeats came.
  bool unheard = false;
  v1::Alert alert;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_FINDING_H_
