#include <random>

#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

class CurvesTest : public ::testing::Test {
 protected:
  static std::vector<std::string> RulesRaisedBy(const Values& losses) {
    RuleTester tester("*");
    std::vector<std::string> raised;
    for (const Finding& found : tester.Log("loss", losses).Send().findings) {
      if (!found.over) raised.emplace_back(found.alert.rule());
    }
    return raised;
  }

  double Noise(double size) { return std::normal_distribution(0.0, size)(random_); }
  Values Falling(int count) {
    return Curve(count,
                 [&](int i) { return (0.2 + 2 * std::exp(-i / 100.0)) * std::exp(Noise(0.05)); });
  }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): the test must repeat.
};

TEST_F(CurvesTest, EachSickCurveRaisesItsOwnRulesAndNoOthers) {
  EXPECT_THAT(
      RulesRaisedBy(Falling(300) + Curve(200, [](int i) { return 0.3 * std::pow(1.02, i); })),
      ElementsAre("divergence"));
  EXPECT_THAT(RulesRaisedBy({2.3, 90, 800, 3000, 500, 40, 2.4}), ElementsAre("divergence"));
  EXPECT_THAT(RulesRaisedBy(Falling(300) + Flat(100, 2.3)),
              ElementsAre("loss_spike", "divergence"));
  EXPECT_THAT(RulesRaisedBy(Curve(3000, [&](int) { return 2.3 + Noise(0.02); })),
              ElementsAre("plateau"));
  EXPECT_THAT(RulesRaisedBy(Falling(800) + Flat(3000, 0.2)), ElementsAre("plateau"));
}

TEST_F(CurvesTest, HealthyCurvesRaiseNothing) {
  const auto decay = [](int i) { return 2.3 * std::exp(-i / 300.0); };
  std::exponential_distribution<double> sample;
  const std::pair<const char*, Values> curves[] = {
      {"single samples", Curve(1500, [&](int i) { return (0.2 + decay(i)) * sample(random_); })},
      {"warm restarts",
       Curve(1500, [&](int i) { return 0.01 + decay(i) + 0.2 * std::exp(-(i % 400) / 40.0); })},
      {"through zero", Curve(1500, [&](int i) { return 3 - std::log1p(i) + Noise(0.2); })},
      {"down to zero", Curve(1500, [](int i) { return std::max(0.0, 1 - i / 100.0); })},
      {"zero at first", Flat(100, 0) + Falling(1400)},
      {"a power law",
       Curve(30'000, [&](int i) { return 2 + 9 / std::pow(1 + i, 0.3) + Noise(0.05); })}};
  for (const auto& [name, curve] : curves) EXPECT_THAT(RulesRaisedBy(curve), IsEmpty()) << name;
}

TEST(CheckerTest, PartMayRiseBesideItsTotalUnlessItIsNamed) {
  const Values rise = Flat(10, 1) + Flat(20, 3);
  EXPECT_THAT(RuleTester("divergence").Log("ctc_loss", rise).Reports(), ElementsAre("ctc_loss@29"));
  EXPECT_THAT(RuleTester("divergence").Log("loss", {1}).Log("ctc_loss", rise).Reports(), IsEmpty());
  EXPECT_THAT(RuleTester("divergence").Log("val/loss", rise).Reports(), IsEmpty());
  EXPECT_THAT(RuleTester("divergence", R"("names": ["ctc*"])")
                  .Log("loss", {1})
                  .Send()
                  .Log("ctc_loss", rise)
                  .Reports(),
              ElementsAre("ctc_loss@29"));
}

TEST(CheckerTest, RulesThatFaultOnePointReportInOrderOfPriority) {
  RuleTester tester("*");
  tester.rules = RulesFrom(R"({"rule": "threshold", "names": ["loss"], "above": 5})");
  tester.Log("loss", Flat(40, 1) + Values{9});
  EXPECT_THAT(tester.Reports(), ElementsAre("threshold loss@40", "loss_spike loss@40"));
}

TEST(CheckerTest, LossesPastTheFirstThirtyTwoMeetOnlyRulesThatNeedNoHistory) {
  RuleTester tester("*");
  for (int i = 0; i < 31; ++i) tester.Log(absl::StrCat("task", i, "/loss"), {1});
  for (const char* name : {"last/loss", "late/loss"})
    tester.Log(name, Flat(40, 1) + Values{9, kNan});
  EXPECT_THAT(tester.Reports(),
              ElementsAre("loss_spike last/loss@40", "non_finite_loss last/loss@41",
                          "non_finite_loss late/loss@41"));
}

TEST(HistoryTest, StartOfALossIsHandedOverOnceAndIsAtMostTwiceItsFirstPoint) {
  RuleTester tester("*");
  EXPECT_THAT(tester.Log("loss", {0, 1, 9, 9, 9}, 7).Send().history.TakeStarts(), IsEmpty());
  const auto starts = tester.Log("loss", {9}, 12).Send().history.TakeStarts();
  ASSERT_EQ(starts.size(), 1);
  EXPECT_EQ(starts[0].step(), 7);
  EXPECT_EQ(starts[0].value(), 2);
  EXPECT_THAT(tester.history.TakeStarts(), IsEmpty());
}

TEST(HistoryTest, OtherRanksLeaveHalfOfTheServersRoomForTensorsToRankZero) {
  std::atomic<int64_t> all = 99'999;
  {
    History zero(0, true, {}, all);
    History other(1, true, {}, all);
    EXPECT_NE(other.FollowTensor("a"), nullptr);
    EXPECT_EQ(other.FollowTensor("b"), nullptr);
    EXPECT_NE(other.FollowTensor("a"), nullptr);
    EXPECT_NE(zero.FollowTensor("b"), nullptr);
  }
  EXPECT_EQ(all, 99'999);
}

}  // namespace
}  // namespace outfeed::watchdog
