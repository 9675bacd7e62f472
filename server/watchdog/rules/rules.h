// The rules and their settings. watchdog.proto says how settings are written.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_RULES_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_RULES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/text/pattern.h"
#include "outfeed/v1/watchdog.pb.h"

namespace outfeed::watchdog {

enum class RuleKind {
  kNonFiniteLoss,
  kNonFiniteTensor,
  kLossSpike,
  kDivergence,
  kPlateau,
  kExplodingGradients,
  kVanishingGradients,
  kDeadActivations,
  kUnchangingWeights,
  kNearOverflow,
  kStalledRun,
  kSilentRank,
  kRankOutlier,
  kThreshold,
};
inline constexpr size_t kRuleKinds = static_cast<size_t>(RuleKind::kThreshold) + 1;

// "non_finite_loss".
std::string_view RuleName(RuleKind kind);

// Fails, listing the rules, unless there is one of this name.
absl::StatusOr<RuleKind> RuleKindOf(std::string_view name);

struct Rule {
  RuleKind kind = RuleKind::kThreshold;
  // With every setting that its kind has.
  v1::Rule settings;
  std::vector<Pattern> names{settings.names().begin(), settings.names().end()};
  std::vector<Pattern> excluded{settings.exclude().begin(), settings.exclude().end()};
  bool on = false;
  bool stops = false;
  // Whether each series has episodes of its own. If not, one episode covers all series, since a
  // fault in one tensor soon shows in hundreds.
  bool per_series = false;
  // Tells it from the other rules, on every server.
  uint32_t key = 0;

  double limit() const { return settings.limit(); }
  uint32_t patience() const { return settings.patience(); }

  // Whether it judges this series. `usually` is the answer if its settings have no `names`.
  bool Covers(std::string_view name, bool usually = true) const;
};

// The rules that apply to a run.
class Rules {
 public:
  // Both have passed CheckRules.
  Rules(const v1::RuleSet& server, const v1::RuleSet& run);

  // Of a kind other than kThreshold.
  const Rule& operator[](RuleKind kind) const { return rules_[static_cast<size_t>(kind)]; }
  std::span<const Rule> thresholds() const { return std::span(rules_).subspan(kRuleKinds - 1); }

  bool IsLoss(std::string_view name) const;

  v1::RuleSet Describe() const;

 private:
  std::vector<Rule> rules_;
  std::vector<Pattern> loss_names_;
};

absl::Status CheckRules(const v1::RuleSet& rules);

// Reads a RuleSet and checks it.
absl::StatusOr<v1::RuleSet> ParseRules(std::string_view json);

// Makes `under` mean what `over` would when laid over it.
void MergeRules(const v1::RuleSet& over, v1::RuleSet& under);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_RULES_H_
