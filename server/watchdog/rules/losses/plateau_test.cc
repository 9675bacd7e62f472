#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> Plateaus(const Values& losses, int64_t first_step = 0) {
  return RuleTester("plateau").Log("loss", losses, first_step).Reports();
}

// Blocks have a tenth of the patience, and the first begins at the fifth point.
TEST(PlateauTest, LossThatNeverLearnsIsReportedPatiencePointsAfterItsFirstBlock) {
  EXPECT_THAT(Plateaus(Flat(1000, 2)), ElementsAre("loss@553"));
  EXPECT_EQ(RuleTester("plateau", R"("patience": 20, "limit": 0.05)")
                .Log("loss", Flat(30, 2))
                .First()
                .message(),
            "loss has not improved on 2 by 5% in 20 points: it is about 2 at step 25 on rank 0.");
}

TEST(PlateauTest, ItMustGainTheLimitWithinThePatience) {
  const auto gaining = [](double in_500) {
    return Curve(1500, [&](int i) { return std::pow(1 - in_500, i / 500.0); });
  };
  EXPECT_THAT(Plateaus(gaining(0.012)), IsEmpty());
  EXPECT_THAT(Plateaus(gaining(0.003)), ElementsAre("loss@553"));
}

TEST(PlateauTest, LossThatHasHalvedGetsFourTimesThePatience) {
  EXPECT_THAT(Plateaus(Flat(5, 10) + Flat(2200, 2)), ElementsAre("loss@2103"));
}

TEST(PlateauTest, LossBelowAHundredthOfItsStartHasLearntAll) {
  EXPECT_THAT(Plateaus(Flat(5, 10) + Flat(2200, 0.09)), IsEmpty());
}

TEST(PlateauTest, GainInTheLatterHalfOfAllStepsIsEnough) {
  EXPECT_THAT(Plateaus(Flat(1000, 2), 1000), IsEmpty());
  EXPECT_THAT(Plateaus(Flat(1200, 2), 1000), ElementsAre("loss@2153"));
}

}  // namespace
}  // namespace outfeed::watchdog
