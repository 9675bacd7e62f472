#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

bool IsSpike(const Values& before, double value, std::string_view settings = "") {
  return !RuleTester("loss_spike", settings).Log("loss", before + Values{value}).Reports().empty();
}

TEST(LossSpikeTest, ItMustRiseByAThirdOfItsLevel) {
  EXPECT_FALSE(IsSpike(Flat(40, 3), 3.99));
  EXPECT_TRUE(IsSpike(Flat(40, 3), 4.01));
  EXPECT_FALSE(IsSpike(Flat(40, -3), -2.01));
  EXPECT_TRUE(IsSpike(Flat(40, -3), -1.99));
}

TEST(LossSpikeTest, ItMustRiseByLimitTimesItsSwing) {
  // Each point differs from the last by 0.1 of their sum, so its swing is a factor of 1.4.
  const Values zigzag = Curve(200, [](int i) { return 0.9 + 0.2 * (i % 2); });
  EXPECT_FALSE(IsSpike(zigzag, std::pow(1.4, 5.8)));
  EXPECT_TRUE(IsSpike(zigzag, std::pow(1.4, 6.2)));
  EXPECT_TRUE(IsSpike(zigzag, std::pow(1.4, 3.2), R"("limit": 3)"));
}

TEST(LossSpikeTest, ItMustBeTwiceTheLargestRecentRise) {
  const Values hard_batch = Flat(20, 3) + Values{3.9} + Flat(40, 3);
  EXPECT_FALSE(IsSpike(hard_batch, 4.7));
  EXPECT_TRUE(IsSpike(hard_batch, 4.8));
}

TEST(LossSpikeTest, ItMustUndoHalfOfItsFallOrAllOnceTheLearningRateHasAnnealed) {
  const Values fall = Flat(5, 10) + Flat(200, 1);
  EXPECT_FALSE(IsSpike(fall, 5.49));
  EXPECT_TRUE(IsSpike(fall, 5.51));
  for (const double value : {9.9, 10.1}) {
    RuleTester tester("loss_spike");
    tester.Log("lr", {0.1, 0.01}).Log("loss", fall + Values{value});
    EXPECT_EQ(tester.Reports().size(), value > 10);
  }
}

TEST(LossSpikeTest, ReturnFromASharpDropIsNoSpike) {
  EXPECT_FALSE(IsSpike(Flat(30, 2.2) + Values{1.6, 1.2, 1, 0.55}, 1.9));
}

TEST(LossSpikeTest, FirstSixPointsAndLossesAboutZeroAreLeftAlone) {
  EXPECT_FALSE(IsSpike(Flat(5, 1), 100));
  EXPECT_TRUE(IsSpike(Flat(6, 1), 100));
  EXPECT_FALSE(IsSpike(Flat(3, 0) + Flat(40, 1e-4), 0.04));
}

TEST(LossSpikeTest, GoingBackToAnEarlierStepIsNoSpike) {
  RuleTester tester("loss_spike");
  EXPECT_THAT(tester.Log("loss", Flat(5, 10) + Flat(50, 2)).Log("loss", Flat(9, 10)).Reports(),
              IsEmpty());
}

TEST(LossSpikeTest, OneSpikeDoesNotHideASmallerOne) {
  RuleTester tester("loss_spike");
  tester.Log("loss", Flat(40, 1) + Values{50} + Flat(20, 1) + Values{2});
  EXPECT_THAT(tester.Reports(), ElementsAre("loss@40", "loss@50 over", "loss@61"));
  EXPECT_EQ(tester.First().message(), "loss jumped to 50 at step 40 on rank 0, from about 1.");
  const v1::Evidence& evidence = tester.First().evidence();
  EXPECT_EQ(evidence.value(), 50);
  EXPECT_NEAR(evidence.limit(), 4.0 / 3, 1e-9);
  EXPECT_NEAR(evidence.baseline(), 1, 1e-9);
  ASSERT_EQ(evidence.lead_up_size(), 32);
  EXPECT_EQ(evidence.lead_up(0).step(), 9);
  EXPECT_EQ(evidence.lead_up(31).value(), 50);
}

}  // namespace
}  // namespace outfeed::watchdog
