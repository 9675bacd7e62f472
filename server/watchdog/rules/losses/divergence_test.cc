#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> Divergences(const Values& losses, std::string_view settings = "",
                                     int64_t stride = 1) {
  return RuleTester("divergence", settings).LogTogether({{"loss", losses}}, stride).Reports();
}

TEST(DivergenceTest, ItMustStayAtLimitTimesItsBestForPatienceSteps) {
  EXPECT_THAT(Divergences(Flat(300, 1) + Flat(20, 1.31)), ElementsAre("loss@319"));
  EXPECT_THAT(Divergences(Flat(300, 1) + Flat(100, 1.29)), IsEmpty());
  EXPECT_THAT(Divergences(Flat(300, 1) + Flat(19, 3) + Flat(10, 1) + Flat(19, 3)), IsEmpty());
  EXPECT_THAT(Divergences(Flat(300, 1) + Flat(5, 1.25), R"("limit": 1.2, "patience": 2)"),
              ElementsAre("loss@301"));
}

TEST(DivergenceTest, JobThatLogsSeldomNeedsFivePoints) {
  EXPECT_THAT(Divergences(Flat(300, 1) + Flat(9, 2), "", 100), ElementsAre("loss@30400"));
}

TEST(DivergenceTest, OnePointBelowTheBarDoesNotHideIt) {
  EXPECT_THAT(Divergences(Flat(300, 1) + Flat(15, 3) + Values{1} + Flat(15, 3)),
              ElementsAre("loss@319"));
}

TEST(DivergenceTest, ItMustGoHalfOfTheWayBackToItsStart) {
  EXPECT_THAT(Divergences(Flat(5, 9) + Flat(200, 1) + Flat(30, 4.99)), IsEmpty());
  EXPECT_THAT(Divergences(Flat(5, 9) + Flat(200, 1) + Flat(30, 5.01)), ElementsAre("loss@224"));
}

TEST(DivergenceTest, ThreeEarlyPointsAtTwentyTimesTheFirstAreABlowUp) {
  EXPECT_EQ(RuleTester("divergence").Log("loss", {2.3, 47, 800, 3000}).First().message(),
            "loss is diverging: it is 3,000 at step 3 on rank 0, far above its earlier 2.3 for 3 "
            "points in a row.");
  EXPECT_THAT(Divergences({2.3, 25000, 2000, 60}), ElementsAre("loss@3"));
  EXPECT_THAT(Divergences({2.3, 45, 800, 3000}), IsEmpty());
  EXPECT_THAT(Divergences({2.3, 9, 1, 500, 500, 500}), IsEmpty());  // It jumps about.
}

TEST(DivergenceTest, BlowUpThatBeganEarlyIsMeasuredFromTheFirstPoint) {
  RuleTester tester("divergence");
  EXPECT_EQ(tester.Log("loss", Values{1} + Flat(7, 15) + Flat(9, 25)).First().evidence().baseline(),
            1);
}

TEST(DivergenceTest, LaterBlowUpMustPassItsStartAndTwentyTimesItsBest) {
  const Values fall = Flat(5, 9) + Flat(200, 0.1);
  EXPECT_THAT(Divergences(fall + Flat(3, 9.1)), ElementsAre("loss@207"));
  EXPECT_THAT(Divergences(fall + Flat(3, 8.9)), IsEmpty());
}

TEST(DivergenceTest, LossThatBeginsAtZeroAndNeverFallsMayRise) {
  EXPECT_THAT(Divergences(Flat(10, 0) + Curve(500, [](int i) { return 1e-5 * (1 + i); })),
              IsEmpty());
}

TEST(DivergenceTest, LossWithAHighFloorMustOnlyNearlyDouble) {
  EXPECT_THAT(Divergences(Flat(5, 11) + Flat(200, 2.8) + Flat(30, 5)), IsEmpty());
  EXPECT_THAT(Divergences(Flat(5, 11) + Flat(200, 2.8) + Flat(30, 5.1)), ElementsAre("loss@224"));
}

TEST(DivergenceTest, OnlyARateThatHasRisenAgainExcusesARise) {
  for (const double last_rate : {0.01, 0.1}) {
    RuleTester tester("divergence");
    tester.Log("lr", {0.1, 0.01, last_rate}).Log("loss", Flat(5, 9) + Flat(200, 1) + Flat(30, 6));
    EXPECT_EQ(tester.Reports().size(), last_rate == 0.01);
  }
}

TEST(DivergenceTest, BlowUpObeysTheSettings) {
  const Values spike = Flat(99, 1) + Flat(3, 40);
  EXPECT_THAT(Divergences(spike), ElementsAre("loss@101"));
  EXPECT_THAT(Divergences(spike, R"("limit": 100)"), IsEmpty());
  EXPECT_THAT(Divergences(spike, R"("patience": 5000)"), IsEmpty());
}

TEST(DivergenceTest, EvenALossThatMayRiseMustNotGrowAMillionfold) {
  for (const auto& [size, reports] : {std::pair(1e5, 0), {1e9, 1}}) {
    const Values rise = Flat(99, 1) + Flat(99, size);
    EXPECT_EQ(RuleTester("*").Log("value_loss", rise).Reports().size(), reports);
    EXPECT_EQ(RuleTester("*").Log("loss", rise).Log("reward", {1}).Reports().size(), reports);
  }
}

TEST(DivergenceTest, OneZeroExcusesNothing) {
  EXPECT_THAT(Divergences(Values{2, 2, 2, 0} + Flat(300, 1) + Flat(20, 3)),
              ElementsAre("loss@323"));
}

TEST(DivergenceTest, BestBeginsAnewWhenTheStepsGoBack) {
  RuleTester tester("divergence");
  const Values fold = Curve(300, [](int i) { return 0.1 + 2 * std::exp(-i / 60.0); });
  EXPECT_THAT(tester.Log("loss", fold).Log("loss", fold).Reports(), IsEmpty());
  EXPECT_THAT(tester.Log("loss", Flat(20, 2), 300).Reports(), ElementsAre("loss@319"));
}

}  // namespace
}  // namespace outfeed::watchdog
