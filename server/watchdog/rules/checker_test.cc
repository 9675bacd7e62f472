#include <set>

#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

const Values kSpike = Flat(40, 1) + Values{9};

TEST(CheckerTest, PartMayRiseBesideItsTotalUnlessItIsNamed) {
  EXPECT_THAT(RuleTester("loss_spike").Log("ctc_loss", kSpike).Reports(),
              ElementsAre("ctc_loss@40"));
  EXPECT_THAT(RuleTester("loss_spike").Log("ctc_loss", kSpike).Log("loss", {1}).Reports(),
              IsEmpty());
  EXPECT_THAT(RuleTester("loss_spike").Log("val/loss", kSpike).Reports(), IsEmpty());
  EXPECT_THAT(RuleTester("loss_spike", R"("names": ["ctc*"])")
                  .Log("loss", {1})
                  .Send()
                  .Log("ctc_loss", kSpike)
                  .Reports(),
              ElementsAre("ctc_loss@40"));
}

TEST(CheckerTest, LossBesideARewardMayDoAnythingUnlessItIsNamed) {
  EXPECT_THAT(RuleTester("*").Log("loss", kSpike).Log("reward", {1}).Reports(), IsEmpty());
  EXPECT_THAT(RuleTester("loss_spike", R"("names": ["loss"])")
                  .Log("loss", kSpike)
                  .Log("reward", {1})
                  .Reports(),
              ElementsAre("loss@40"));
}

TEST(CheckerTest, HowPointsAreBatchedChangesNoReport) {
  // The first point of a batch is always shown to the rules, so batches of one pass over none.
  const Values curve = Curve(3000, [](int i) {
    const double level = i < 900    ? 2
                         : i < 1500 ? 2 * std::pow(0.997, i - 900)
                                    : 0.33 * std::pow(1.003, std::min(i - 1500, 600));
    return i > 2900 ? 0 : level * (i % 401 == 400 ? 9 : 1 + 0.01 * std::sin(i));
  });
  RuleTester apart("*");
  RuleTester together("*");
  together.history.has_peers = false;  // Or it would be shown every point, to compare the ranks.
  for (size_t i = 0; i < curve.size(); ++i) apart.Log("loss", {curve[i]}, i).Send();
  std::set<std::string> rules;
  for (const Finding& found : apart.findings) rules.emplace(found.alert.rule());
  EXPECT_THAT(rules, ::testing::IsSupersetOf({"divergence", "loss_spike", "zero_loss"}));
  EXPECT_EQ(together.Log("loss", curve).Reports(), apart.Reports());
}

TEST(CheckerTest, NewLossNamesHoldForSeriesThatAreKnownAlready) {
  RuleTester tester("loss_spike");
  tester.Log("objective", {1}).Send();
  tester.rules = std::make_unique<const Rules>(
      v1::RuleSet(), ParseRules(R"({"loss_names": ["objective"]})").value());
  EXPECT_THAT(tester.Log("objective", kSpike, 1).Reports(), ElementsAre("objective@41"));
}

TEST(CheckerTest, RulesThatFaultOnePointReportInOrderOfPriority) {
  RuleTester tester("*");
  tester.rules = RulesFrom(R"({"rule": "threshold", "names": ["loss"], "above": 5})");
  tester.Log("loss", Flat(40, 1) + Values{9});
  EXPECT_THAT(tester.Reports(), ElementsAre("threshold loss@40", "loss_spike loss@40"));
}

TEST(CheckerTest, NoCrowdOfLossesKeepsOutTheTotalOrOneThatIsNamed) {
  for (const auto& [name, settings] :
       {std::pair("loss", ""), {"late/loss", R"("names": ["late/*"])"}}) {
    RuleTester tester("loss_spike", settings);
    for (int i = 0; i < 1000; ++i) tester.Log(absl::StrCat("task", i, "/loss"), {1});
    EXPECT_THAT(tester.Send().Log(name, kSpike).Reports(), ElementsAre(absl::StrCat(name, "@40")));
  }
}

TEST(CheckerTest, LossesPastTheRoomMeetOnlyRulesThatNeedNoHistory) {
  RuleTester tester("*");
  for (int i = 0; i < 63; ++i) tester.Log(absl::StrCat("task", i, "/loss"), {1});
  for (const char* name : {"last/loss", "late/loss"}) tester.Log(name, kSpike + Values{kNan});
  EXPECT_THAT(tester.Reports(),
              ElementsAre("loss_spike last/loss@40", "non_finite_loss last/loss@41",
                          "non_finite_loss late/loss@41"));
}

TEST(CheckerTest, NamesThatHoldTheStepAreForgottenAndTheLossIsNot) {
  RuleTester tester("loss_spike");
  tester.Log("loss", Flat(40, 1));
  for (int i = 0; i < 250'000; ++i) {
    tester.Log(absl::StrCat("at", i), {1});
    if (i % 50 == 0) tester.Send();
  }
  EXPECT_LT(tester.history.census.count(ScalarRole::kOther), 100'000);
  EXPECT_THAT(tester.Log("loss", {9}, 40).Reports(), ElementsAre("loss@40"));
}

TEST(HistoryTest, OtherRanksLeaveHalfOfTheServersRoomForTensorsToRankZero) {
  std::atomic<int64_t> all = 99'999;
  {
    History zero(0, all);
    History other(1, all);
    EXPECT_NE(other.FollowTensor("a"), nullptr);
    EXPECT_EQ(other.FollowTensor("b"), nullptr);
    EXPECT_NE(other.FollowTensor("a"), nullptr);
    EXPECT_NE(zero.FollowTensor("b"), nullptr);
  }
  EXPECT_EQ(all, 99'999);
}

}  // namespace
}  // namespace outfeed::watchdog
