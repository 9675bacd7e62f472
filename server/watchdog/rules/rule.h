// What a rule is. To add one, write a file in a subfolder that defines `NAME::kRule`, with its
// cases beside it, and add a line to OUTFEED_RULES. events.h has what its handlers work with.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_RULE_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_RULE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "formats/text/pattern.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/watchdog/rules/records.pb.h"
#include "server/watchdog/rules/series_names.h"

// In the order in which `outfeed rules` lists them.
#define OUTFEED_RULES(RULE)  \
  RULE(non_finite_loss)      \
  RULE(non_finite_tensor)    \
  RULE(loss_spike)           \
  RULE(divergence)           \
  RULE(plateau)              \
  RULE(exploding_gradients)  \
  RULE(vanishing_gradients)  \
  RULE(dead_activations)     \
  RULE(unchanging_weights)   \
  RULE(near_overflow)        \
  RULE(stalled_run)          \
  RULE(silent_rank)          \
  RULE(rank_outlier)         \
  RULE(non_finite_series)    \
  RULE(zero_loss)            \
  RULE(overfitting)          \
  RULE(misused_loss)         \
  RULE(ctc_alignment)        \
  RULE(stale_gradients)      \
  RULE(lost_gradients)       \
  RULE(untrained_weights)    \
  RULE(eval_mode)            \
  RULE(spent_schedule)       \
  RULE(lost_optimizer_state) \
  RULE(rounded_updates)      \
  RULE(rounded_positions)    \
  RULE(loss_scaling)         \
  RULE(attention_growth)     \
  RULE(repeated_batches)     \
  RULE(shared_batches)       \
  RULE(starved_device)       \
  RULE(replica_drift)        \
  RULE(equal_shards)         \
  RULE(slow_rank)            \
  RULE(hung_rank)            \
  RULE(crash)                \
  RULE(threshold)

namespace outfeed::watchdog {

class Context;
struct Finding;
struct GradientEvent;
struct LossEvent;
struct Ranks;
struct ReportEvent;
struct Rule;
struct ScalarEvent;
struct TensorEvent;

inline bool CoversByName(const Rule& rule, std::string_view name, ScalarRole);

// Ways in which a run goes wrong. Alerts that share one at the same time may be of one fault.
inline constexpr uint32_t kNonFinite = 1;
inline constexpr uint32_t kUnsteady = 2;
inline constexpr uint32_t kStuck = 4;
inline constexpr uint32_t kRanksDiffer = 8;
inline constexpr uint32_t kHalted = 16;

// An alert is grouped under one that tells more.
enum class Tells : uint8_t { kSymptom, kCause, kFailure };

// A rule gives only the members that it needs.
struct RuleType {
  std::string_view name;
  // Whether each series has episodes of its own. If not, one episode covers all series, since a
  // fault in one tensor soon shows in hundreds.
  bool per_series = false;
  // Of the rules that fault one event, the highest reports first, and so gives a stop its reason.
  int priority = 0;
  // Those that it sees, or that follow from what it sees.
  uint32_t troubles = 0;
  // For a symptom: those that follow from it, although it does not follow from them.
  uint32_t leads_to = 0;
  Tells tells = Tells::kSymptom;

  // The defaults of its settings. It has none of those that are 0.
  std::string_view action = "alert";
  double limit = 0;
  // A limit lies above the first of these, and is at most the second.
  double least_limit = 0;
  double greatest_limit = 1e300;
  uint32_t patience = 0;
  double seconds = 0;
  // For a rule that users add, any number of times: what tells one from another, and its checks.
  std::string (*identity)(const v1::Rule&) = nullptr;
  absl::Status (*check)(const v1::Rule&) = nullptr;

  // It passes every finite point and judges no derived rate, so most batches need not be shown it.
  bool only_non_finite = false;
  // Its on_loss covers those too that may rightly rise, such as a policy's.
  bool judges_any_loss = false;
  // Whether it covers a scalar. It is asked once for each batch.
  bool (*selects)(const Rule&, std::string_view name, ScalarRole) = CoversByName;
  // Each point of the scalars that it selects, and each tensor while it is on.
  void (*on_scalar)(const Context&, const ScalarEvent&) = nullptr;
  void (*on_tensor)(const Context&, const TensorEvent&) = nullptr;
  // The finite values of the series whose trend is followed; of a loss, those that LossEvent says.
  // Those are shown to all rules with the same handler, so that a rule has a history when it is
  // turned on.
  void (*on_loss)(const Context&, const LossEvent&) = nullptr;
  void (*on_gradient_norm)(const Context&, const GradientEvent&) = nullptr;
  void (*on_gradient)(const Context&, const GradientEvent&) = nullptr;
  // Each report, on or off, after the rest of its batch; and each that is an audit.
  void (*on_report)(const Context&, const ReportEvent&) = nullptr;
  void (*on_audit)(const Context&, const ReportEvent&, const v1::Audit&) = nullptr;

  // Every few seconds, on or off: each writer adds to its rank's progress what the rule needs to
  // know of it, and then the rule is shown all ranks, to whichever servers they are connected.
  void (*publish)(const Context&, storage::RankProgress&) = nullptr;
  void (*on_ranks)(const Rule&, const Ranks&, std::vector<Finding>&) = nullptr;
};

#define OUTFEED_DECLARE_RULE(name) \
  namespace name {                 \
  extern const RuleType kRule;     \
  }
OUTFEED_RULES(OUTFEED_DECLARE_RULE)

#define OUTFEED_LIST_RULE(name) &name::kRule,
inline constexpr const RuleType* kRuleTypes[] = {OUTFEED_RULES(OUTFEED_LIST_RULE)};

// Null if there is none.
const RuleType* FindRuleType(std::string_view name);

// A rule as it is set for a run.
struct Rule {
  const RuleType* type = nullptr;
  // Of that, in kRuleTypes.
  size_t index = 0;
  // With every setting that its type has.
  v1::Rule settings;
  bool on = false;
  bool stops = false;
  // Tells it from the other rules, on every server.
  uint32_t key = 0;
  std::vector<Pattern> names{settings.names().begin(), settings.names().end()};
  std::vector<Pattern> excluded{settings.exclude().begin(), settings.exclude().end()};

  // Whether it judges this series. `usually` is the answer if its settings have no `names`.
  bool Covers(std::string_view name, bool usually = true) const {
    return on && (names.empty() ? usually : MatchesAny(names, name)) &&
           (excluded.empty() || !MatchesAny(excluded, name));
  }
};

inline bool CoversByName(const Rule& rule, std::string_view name, ScalarRole) {
  return rule.Covers(name);
}

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_RULE_H_
