#include "server/watchdog/rules/rules.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "formats/text/pattern.h"
#include "formats/text/quote.h"
#include "google/protobuf/json/json.h"
#include "server/watchdog/rules/series_names.h"
#include "status/macros.h"

namespace outfeed::watchdog {
namespace {

constexpr int kMaxRules = 100;
constexpr size_t kMaxRulesBytes = 16 << 10;
constexpr size_t kMaxPatternBytes = 1024;
constexpr double kMaxSeconds = 30 * 24 * 3600;
constexpr std::string_view kEveryRule = "*";
constexpr std::string_view kStatistics[] = {"mean", "std",     "min",
                                            "max",  "abs_max", "zero_fraction"};

// A setting that is 0 here is one that the rule does not have.
struct Defaults {
  std::string_view name;
  bool per_series = false;
  double limit = 0;
  // A limit lies above the first of these, and is at most the second.
  double least_limit = 0;
  double greatest_limit = 1e300;
  uint32_t patience = 0;
  double seconds = 0;
};

// In the order of RuleKind.
constexpr Defaults kDefaults[kRuleKinds] = {
    {.name = "non_finite_loss", .per_series = true},
    {.name = "non_finite_tensor"},
    {.name = "loss_spike", .per_series = true, .limit = 6},
    {.name = "divergence", .per_series = true, .limit = 2, .least_limit = 1, .patience = 20},
    {.name = "plateau", .per_series = true, .limit = 0.01, .greatest_limit = 1, .patience = 500},
    {.name = "exploding_gradients", .limit = 100, .least_limit = 1},
    {.name = "vanishing_gradients", .limit = 1e-7, .patience = 3},
    {.name = "dead_activations", .limit = 0.995, .greatest_limit = 1, .patience = 3},
    {.name = "unchanging_weights", .patience = 3},
    {.name = "near_overflow", .limit = 0.5, .greatest_limit = 1},
    {.name = "stalled_run", .seconds = 900},
    {.name = "silent_rank", .seconds = 60},
    {.name = "rank_outlier", .limit = 1.5, .least_limit = 1, .patience = 4},
    {.name = "threshold", .per_series = true, .patience = 1},
};

const Defaults& DefaultsOf(RuleKind kind) { return kDefaults[static_cast<size_t>(kind)]; }

bool IsThreshold(const v1::Rule& rule) { return rule.rule() == RuleName(RuleKind::kThreshold); }

// Two entries with the same identity speak of one rule.
std::string IdentityOf(const v1::Rule& rule) {
  if (!IsThreshold(rule)) return rule.rule();
  return absl::StrCat(rule.rule(), rule.has_above() ? ">" : "", rule.has_below() ? "<" : "",
                      rule.statistic(), "\n", absl::StrJoin(rule.names(), "\n"));
}

template <typename... Parts>
absl::Status Wrong(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status CheckPatterns(const google::protobuf::RepeatedPtrField<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (pattern.empty() || pattern.size() > kMaxPatternBytes) {
      return Wrong("a pattern has ", pattern.size(), " bytes, and must have 1 to ",
                   kMaxPatternBytes);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckThreshold(const v1::Rule& rule) {
  if (rule.names().empty()) return Wrong("give `names`, the series that it judges");
  if (!rule.has_above() && !rule.has_below()) return Wrong("give `above`, `below` or both");
  if (!std::isfinite(rule.above()) || !std::isfinite(rule.below())) {
    return Wrong("`above` and `below` must be finite");
  }
  if (rule.has_above() && rule.has_below() && rule.below() > rule.above()) {
    return Wrong("every value is above ", rule.above(), " or below ", rule.below(), "; swap them");
  }
  if (!rule.statistic().empty() && std::ranges::count(kStatistics, rule.statistic()) == 0) {
    return Wrong("there is no statistic ", Quoted(rule.statistic()), "; choose from ",
                 absl::StrJoin(kStatistics, ", "));
  }
  return absl::OkStatus();
}

absl::Status CheckRule(const v1::Rule& rule) {
  Defaults defaults;
  if (rule.rule() != kEveryRule) {
    OUTFEED_ASSIGN_OR_RETURN(const RuleKind kind, RuleKindOf(rule.rule()));
    defaults = DefaultsOf(kind);
  }
  const std::string& action = rule.action();
  if (!action.empty() && action != "alert" && action != "stop" && action != "off") {
    return Wrong("there is no action ", Quoted(action), "; choose from alert, stop, off");
  }
  const bool judges_series = !defaults.name.empty() && defaults.seconds == 0;
  const std::pair<bool, std::string_view> needless[] = {
      {!rule.names().empty() && !judges_series, "names"},
      {!rule.exclude().empty() && !judges_series, "exclude"},
      {rule.has_limit() && defaults.limit == 0, "limit"},
      {rule.has_patience() && defaults.patience == 0, "patience"},
      {rule.has_seconds() && defaults.seconds == 0, "seconds"},
      {rule.has_above() && !IsThreshold(rule), "above"},
      {rule.has_below() && !IsThreshold(rule), "below"},
      {!rule.statistic().empty() && !IsThreshold(rule), "statistic"}};
  for (const auto& [given, setting] : needless) {
    if (given) return Wrong("it has no setting `", setting, "`; `outfeed rules` lists its own");
  }
  if (rule.has_limit() &&
      !(rule.limit() > defaults.least_limit && rule.limit() <= defaults.greatest_limit)) {
    return Wrong("`limit` is ", rule.limit(), ", and must be above ", defaults.least_limit,
                 " and at most ", defaults.greatest_limit);
  }
  if (rule.has_patience() && rule.patience() == 0) return Wrong("`patience` must be 1 or more");
  if (rule.has_seconds() && !(rule.seconds() >= 1 && rule.seconds() <= kMaxSeconds)) {
    return Wrong("`seconds` is ", rule.seconds(), ", and must be from 1 second to 30 days");
  }
  OUTFEED_RETURN_IF_ERROR(CheckPatterns(rule.names()));
  OUTFEED_RETURN_IF_ERROR(CheckPatterns(rule.exclude()));
  return IsThreshold(rule) ? CheckThreshold(rule) : absl::OkStatus();
}

void MergeRule(const v1::Rule& over, v1::RuleSet& under) {
  auto& rules = *under.mutable_rules();
  const std::string identity = IdentityOf(over);
  const auto same = std::find_if(rules.begin(), rules.end(), [&](const v1::Rule& rule) {
    return IdentityOf(rule) == identity;
  });
  v1::Rule& rule = same == rules.end() ? *rules.Add() : *same;
  if (!over.names().empty()) rule.clear_names();
  if (!over.exclude().empty()) rule.clear_exclude();
  rule.MergeFrom(over);
}

v1::RuleSet DefaultRules() {
  v1::RuleSet rules;
  for (const Defaults& defaults : std::span(kDefaults).first(kRuleKinds - 1)) {
    v1::Rule& rule = *rules.add_rules();
    rule.set_rule(defaults.name);
    rule.set_action(defaults.name == RuleName(RuleKind::kNonFiniteLoss) ? "stop" : "alert");
    if (defaults.limit != 0) rule.set_limit(defaults.limit);
    if (defaults.patience != 0) rule.set_patience(defaults.patience);
    if (defaults.seconds != 0) rule.set_seconds(defaults.seconds);
  }
  return rules;
}

}  // namespace

std::string_view RuleName(RuleKind kind) { return DefaultsOf(kind).name; }

absl::StatusOr<RuleKind> RuleKindOf(std::string_view name) {
  const auto* found = std::ranges::find(kDefaults, name, &Defaults::name);
  if (found != std::end(kDefaults)) return static_cast<RuleKind>(found - kDefaults);
  const auto its_name = [](std::string* out, const Defaults& rule) { out->append(rule.name); };
  return Wrong("there is no rule ", Quoted(name), "; choose from ",
               absl::StrJoin(kDefaults, ", ", its_name));
}

bool Rule::Covers(std::string_view name, bool usually) const {
  return on && (names.empty() ? usually : MatchesAny(names, name)) && !MatchesAny(excluded, name);
}

Rules::Rules(const v1::RuleSet& server, const v1::RuleSet& run) {
  v1::RuleSet all = DefaultRules();
  MergeRules(server, all);
  MergeRules(run, all);
  loss_names_ = std::vector<Pattern>(all.loss_names().begin(), all.loss_names().end());
  rules_.reserve(all.rules_size());
  for (v1::Rule& settings : *all.mutable_rules()) {
    const RuleKind kind = RuleKindOf(settings.rule()).value_or(RuleKind::kThreshold);
    // A newer server on the same store may have accepted a rule that this one does not know.
    if (settings.rule() != RuleName(kind)) continue;
    if (settings.action().empty()) settings.set_action("alert");
    if (IsThreshold(settings) && !settings.has_patience()) settings.set_patience(1);
    rules_.push_back({.kind = kind,
                      .settings = settings,
                      .on = settings.action() != "off",
                      .stops = settings.action() == "stop",
                      .per_series = DefaultsOf(kind).per_series,
                      .key = static_cast<uint32_t>(absl::ComputeCrc32c(IdentityOf(settings)))});
  }
}

bool Rules::IsLoss(std::string_view name) const {
  return loss_names_.empty() ? LooksLikeLoss(name) : MatchesAny(loss_names_, name);
}

v1::RuleSet Rules::Describe() const {
  v1::RuleSet described;
  for (const Rule& rule : rules_) *described.add_rules() = rule.settings;
  for (const Pattern& pattern : loss_names_) described.add_loss_names(pattern.text());
  return described;
}

absl::Status CheckRules(const v1::RuleSet& rules) {
  if (rules.rules_size() > kMaxRules || rules.ByteSizeLong() > kMaxRulesBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%d rules of %d bytes are past the limit of %d rules and %d bytes; one pattern can stand "
        "for many series",
        rules.rules_size(), rules.ByteSizeLong(), kMaxRules, kMaxRulesBytes));
  }
  for (int i = 0; i < rules.rules_size(); ++i) {
    const absl::Status status = CheckRule(rules.rules(i));
    if (!status.ok()) {
      return Wrong("rules[", i, "] (", Quoted(rules.rules(i).rule()), "): ", status.message());
    }
  }
  const absl::Status status = CheckPatterns(rules.loss_names());
  return status.ok() ? status : Wrong("loss_names: ", status.message());
}

absl::StatusOr<v1::RuleSet> ParseRules(std::string_view json) {
  if (json.size() > 16 * kMaxRulesBytes) {
    return Wrong("the rules have ", json.size(), " bytes, past the limit of ", kMaxRulesBytes);
  }
  v1::RuleSet rules;
  const absl::Status read = google::protobuf::json::JsonStringToMessage(json, &rules);
  if (!read.ok()) return Wrong("the rules cannot be read: ", read.message());
  OUTFEED_RETURN_IF_ERROR(CheckRules(rules));
  return rules;
}

void MergeRules(const v1::RuleSet& over, v1::RuleSet& under) {
  if (!over.loss_names().empty()) *under.mutable_loss_names() = over.loss_names();
  for (v1::Rule rule : over.rules()) {
    if (rule.rule() != kEveryRule) {
      MergeRule(rule, under);
      continue;
    }
    for (const Defaults& defaults : std::span(kDefaults).first(kRuleKinds - 1)) {
      rule.set_rule(defaults.name);
      MergeRule(rule, under);
    }
  }
}

}  // namespace outfeed::watchdog
