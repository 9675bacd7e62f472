#include "absl/crc/crc32c.h"
#include "server/watchdog/testing/rule_tester.h"
#include "status/test_macros.h"

namespace outfeed::watchdog {
namespace {

TEST(RulesTest, RulesAreListedInTheirReleasedOrderAndOnlyOneStops) {
  const auto rules = RulesFrom("");
  std::vector<std::string> listed;
  for (const Rule& rule : rules->all())
    listed.push_back(absl::StrCat(rule.settings.rule(), rule.stops ? " stops" : ""));
  EXPECT_EQ(std::ranges::count_if(rules->all(), &Rule::stops), 1);
  listed.resize(13);  // Newer rules follow.
  EXPECT_THAT(listed, ElementsAre("non_finite_loss stops", "non_finite_tensor", "loss_spike",
                                  "divergence", "plateau", "exploding_gradients",
                                  "vanishing_gradients", "dead_activations", "unchanging_weights",
                                  "near_overflow", "stalled_run", "silent_rank", "rank_outlier"));
}

TEST(RulesTest, RunsSettingsLieOverTheServersOneAtATime) {
  ASSERT_OK_AND_ASSIGN(const auto server, ParseRules(R"({"loss_names": ["objective"], "rules": [
      {"rule": "*", "action": "off"}, {"rule": "divergence", "limit": 9, "names": ["a"]}]})"));
  ASSERT_OK_AND_ASSIGN(const auto run, ParseRules(R"({"rules": [
      {"rule": "divergence", "action": "stop", "names": ["b"]}]})"));
  const Rules rules(server, run);
  const Rule& rule = rules[divergence::kRule];
  EXPECT_TRUE(rule.stops);
  EXPECT_EQ(rule.settings.limit(), 9);
  EXPECT_EQ(rule.settings.patience(), 20);
  EXPECT_THAT(rule.settings.names(), ElementsAre("b"));
  EXPECT_EQ(std::ranges::count(rules.all(), true, &Rule::on), 1);
  EXPECT_TRUE(IsLoss(rules.RoleOf("objective")));
  EXPECT_FALSE(IsLoss(rules.RoleOf("loss")));
}

TEST(RulesTest, ThresholdReplacesOneWithTheSameNamesAndSidesAndKeepsItsStoredKey) {
  const auto rules = RulesFrom(R"({"rule": "threshold", "names": ["x", "y"], "above": 1},
                                  {"rule": "threshold", "names": ["x", "y"], "below": 0},
                                  {"rule": "threshold", "names": ["x", "y"], "above": 2},
                                  {"rule": "*", "action": "off"})");
  const auto added = rules->all().subspan(std::size(kRuleTypes) - 1);
  ASSERT_EQ(added.size(), 2);
  EXPECT_EQ(added[0].settings.above(), 2);
  EXPECT_EQ(added[0].settings.action(), "alert");
  EXPECT_EQ(added[0].settings.patience(), 1);
  EXPECT_EQ(added[0].key, static_cast<uint32_t>(absl::ComputeCrc32c("threshold>\nx\ny")));
}

TEST(RulesTest, RuleOfANewerServerIsPassedOver) {
  v1::RuleSet stored;
  stored.add_rules()->set_rule("unheard_of");
  EXPECT_EQ(Rules({}, stored).Describe().rules_size(), std::size(kRuleTypes) - 1);
}

TEST(RulesTest, WrongRuleIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("spike")", R"(there is no rule "spike"; choose from non_finite_loss, non_finite_tensor)"},
      {R"("plateau", "action": "kill")", "choose from alert, stop, off"},
      {R"("plateau", "seconds": 5)", R"(rules[0] ("plateau"): it has no setting `seconds`)"},
      {R"("plateau", "above": 5)", "no setting `above`"},
      {R"("plateau", "patience": 0)", "must be 1 or more"},
      {R"("plateau", "patients": 5)", "patients"},
      {R"("plateau", "names": [""])", "a pattern has 0 bytes"},
      {R"("divergence", "limit": 1)", "must be above 1"},
      {R"("silent_rank", "names": ["x"])", "no setting `names`"},
      {R"("silent_rank", "seconds": 0.5)", "from 1 second to 30 days"},
      {R"("*", "limit": 2)", "no setting `limit`"},
      {R"("threshold", "above": 1)", "give `names`"},
      {R"("threshold", "names": ["x"])", "give `above`, `below` or both"},
      {R"("threshold", "names": ["x"], "above": 1, "below": 2)", "swap them"},
      {R"("threshold", "names": ["x"], "above": 1, "statistic": "median")", "choose from mean"}};
  for (const auto& [rule, complaint] : cases) {
    EXPECT_THAT(ParseRules(absl::StrCat(R"({"rules": [{"rule": )", rule, "}]}")),
                FailsWith(absl::StatusCode::kInvalidArgument, complaint));
  }
}

}  // namespace
}  // namespace outfeed::watchdog
