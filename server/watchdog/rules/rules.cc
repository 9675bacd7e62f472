#include "server/watchdog/rules/rules.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "formats/text/pattern.h"
#include "formats/text/quote.h"
#include "google/protobuf/json/json.h"
#include "server/watchdog/rules/series_names.h"
#include "server/watchdog/rules/wording.h"
#include "status/macros.h"

namespace outfeed::watchdog {
namespace {

constexpr int kMaxRules = 100;
constexpr size_t kMaxRulesBytes = 16 << 10;
constexpr size_t kMaxPatternBytes = 1024;
constexpr double kMaxSeconds = 30 * 24 * 3600;
constexpr std::string_view kEveryRule = "*";

const RuleType* TypeOf(const v1::Rule& rule) { return FindRuleType(rule.rule()); }

// Two entries with the same identity speak of one rule.
std::string IdentityOf(const v1::Rule& rule) {
  const RuleType* type = TypeOf(rule);
  return type == nullptr || type->identity == nullptr ? rule.rule()
                                                      : rule.rule() + type->identity(rule);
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

absl::Status CheckRule(const v1::Rule& rule) {
  if (rule.rule() != kEveryRule) OUTFEED_RETURN_IF_ERROR(CheckRuleName(rule.rule()));
  const RuleType type = rule.rule() == kEveryRule ? RuleType() : *TypeOf(rule);
  const std::string& action = rule.action();
  if (!action.empty() && action != "alert" && action != "stop" && action != "off") {
    return Wrong("there is no action ", Quoted(action), "; choose from alert, stop, off");
  }
  const bool judges_series = type.on_scalar != nullptr || type.on_tensor != nullptr ||
                             type.on_loss != nullptr || type.on_gradient != nullptr;
  const std::pair<bool, std::string_view> needless[] = {
      {!rule.names().empty() && !judges_series, "names"},
      {!rule.exclude().empty() && !judges_series, "exclude"},
      {rule.has_limit() && type.limit == 0, "limit"},
      {rule.has_patience() && type.patience == 0, "patience"},
      {rule.has_seconds() && type.seconds == 0, "seconds"},
      {rule.has_above() && type.identity == nullptr, "above"},
      {rule.has_below() && type.identity == nullptr, "below"},
      {!rule.statistic().empty() && type.identity == nullptr, "statistic"}};
  for (const auto& [given, setting] : needless) {
    if (given) return Wrong("it has no setting `", setting, "`; `outfeed rules` lists its own");
  }
  if (rule.has_limit() &&
      !(rule.limit() > type.least_limit && rule.limit() <= type.greatest_limit)) {
    return Wrong("`limit` is ", rule.limit(), ", and must be above ", type.least_limit,
                 " and at most ", type.greatest_limit);
  }
  if (rule.has_patience() && rule.patience() == 0) return Wrong("`patience` must be 1 or more");
  if (rule.has_seconds() && !(rule.seconds() >= 1 && rule.seconds() <= kMaxSeconds)) {
    return Wrong("`seconds` is ", rule.seconds(), ", and must be from 1 second to 30 days");
  }
  OUTFEED_RETURN_IF_ERROR(CheckPatterns(rule.names()));
  OUTFEED_RETURN_IF_ERROR(CheckPatterns(rule.exclude()));
  return type.check == nullptr ? absl::OkStatus() : type.check(rule);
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

}  // namespace

const RuleType* FindRuleType(std::string_view name) {
  const auto* found = std::ranges::find(kRuleTypes, name, &RuleType::name);
  return found == std::end(kRuleTypes) ? nullptr : *found;
}

absl::Status CheckRuleName(std::string_view name) {
  if (FindRuleType(name) != nullptr) return absl::OkStatus();
  const auto its_name = [](std::string* out, const RuleType* type) { out->append(type->name); };
  return Wrong("there is no rule ", Quoted(name), "; choose from ",
               absl::StrJoin(kRuleTypes, ", ", its_name));
}

Rules::Rules(const v1::RuleSet& server, const v1::RuleSet& run) {
  v1::RuleSet every;
  every.add_rules()->set_rule(kEveryRule);
  v1::RuleSet all;
  for (const v1::RuleSet* layer : {&std::as_const(every), &server, &run}) MergeRules(*layer, all);
  loss_names_ = std::vector<Pattern>(all.loss_names().begin(), all.loss_names().end());
  loss_names_key_ =
      static_cast<uint32_t>(absl::ComputeCrc32c(absl::StrJoin(all.loss_names(), "\n")));
  for (const v1::Rule& given : all.rules()) {
    const RuleType* type = TypeOf(given);
    // A newer server on the same store may have accepted a rule that this one does not know.
    if (type == nullptr) continue;
    v1::Rule settings;
    settings.set_action(type->action);
    if (type->limit != 0) settings.set_limit(type->limit);
    if (type->patience != 0) settings.set_patience(type->patience);
    if (type->seconds != 0) settings.set_seconds(type->seconds);
    settings.MergeFrom(given);
    rules_.push_back(
        {.type = type,
         .index = static_cast<size_t>(std::ranges::find(kRuleTypes, type) - kRuleTypes),
         .settings = settings,
         .on = settings.action() != "off",
         .stops = settings.action() == "stop",
         .key = static_cast<uint32_t>(absl::ComputeCrc32c(IdentityOf(settings)))});
  }
  const auto with = [&](auto handler) {
    std::vector<const Rule*> found;
    for (const Rule& rule : rules_) {
      if (rule.type->*handler != nullptr) found.push_back(&rule);
    }
    std::ranges::stable_sort(found, {}, [](const Rule* rule) { return -rule->type->priority; });
    return found;
  };
  on_scalar = with(&RuleType::on_scalar);
  on_tensor = with(&RuleType::on_tensor);
  on_loss = with(&RuleType::on_loss);
  on_gradient_norm = with(&RuleType::on_gradient_norm);
  on_gradient = with(&RuleType::on_gradient);
  on_report = with(&RuleType::on_report);
  on_audit = with(&RuleType::on_audit);
  on_ranks = with(&RuleType::on_ranks);
}

const Rule& Rules::operator[](const RuleType& type) const {
  return *std::ranges::find(rules_, &type, &Rule::type);
}

ScalarRole Rules::RoleOf(std::string_view name) const {
  return RoleByName(name,
                    loss_names_.empty() ? LooksLikeLoss(name) : MatchesAny(loss_names_, name));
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
    for (const RuleType* type : kRuleTypes) {
      rule.set_rule(type->name);
      if (type->identity == nullptr) MergeRule(rule, under);
    }
  }
}

}  // namespace outfeed::watchdog
