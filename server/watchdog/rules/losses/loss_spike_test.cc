#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

bool IsSpike(const Values& before, double value, std::string_view settings = "") {
  return !RuleTester("loss_spike", settings).Log("loss", before + Values{value}).Reports().empty();
}

TEST(LossSpikeTest, ItMustRiseByHalfItsLevel) {
  EXPECT_FALSE(IsSpike(Flat(40, 2), 2.99));
  EXPECT_TRUE(IsSpike(Flat(40, 2), 3.01));
}

TEST(LossSpikeTest, ItMustRiseByLimitTimesItsLargestRise) {
  const Values zigzag = Curve(100, [](int i) { return 1 + 0.2 * (i % 2); });
  EXPECT_FALSE(IsSpike(zigzag, 1.1 + 5.5 * 0.2));
  EXPECT_TRUE(IsSpike(zigzag, 1.1 + 6.5 * 0.2));
  EXPECT_TRUE(IsSpike(zigzag, 1.1 + 3.5 * 0.2, R"("limit": 3)"));
}

TEST(LossSpikeTest, ItMustUndoAThirdOfItsFall) {
  EXPECT_FALSE(IsSpike(Flat(5, 10) + Flat(200, 1), 3.99));
  EXPECT_TRUE(IsSpike(Flat(5, 10) + Flat(200, 1), 4.01));
}

TEST(LossSpikeTest, FirstThirtyPointsAreLeftAlone) {
  EXPECT_FALSE(IsSpike(Flat(29, 1), 100));
  EXPECT_TRUE(IsSpike(Flat(30, 1), 100));
}

TEST(LossSpikeTest, OneSpikeDoesNotHideASmallerOne) {
  RuleTester tester("loss_spike");
  tester.Log("loss", Flat(40, 1) + Values{50} + Flat(20, 1) + Values{2});
  EXPECT_THAT(tester.Reports(), ElementsAre("loss@40", "loss@50 over", "loss@61"));
  EXPECT_EQ(tester.First().message(), "loss jumped to 50 at step 40 on rank 0, from about 1.");
  const v1::Evidence& evidence = tester.First().evidence();
  EXPECT_EQ(evidence.value(), 50);
  EXPECT_NEAR(evidence.limit(), 1.5, 1e-9);
  EXPECT_NEAR(evidence.baseline(), 1, 1e-9);
  ASSERT_EQ(evidence.lead_up_size(), 32);
  EXPECT_EQ(evidence.lead_up(0).step(), 9);
  EXPECT_EQ(evidence.lead_up(31).value(), 50);
}

}  // namespace
}  // namespace outfeed::watchdog
