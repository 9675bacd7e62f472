#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> Plateaus(const std::vector<std::pair<std::string_view, Values>>& series,
                                  int64_t stride = 1) {
  return RuleTester("plateau").LogTogether(series, stride).Reports();
}

// Windows end at 2^(n/2) steps, a little after by rounding.
TEST(PlateauTest, LossThatNeverLearnsIsReportedAtTheFirstWindowsEndAfterPatienceSteps) {
  EXPECT_THAT(Plateaus({{"loss", Flat(1000, 2)}}), ElementsAre("loss@513"));
  EXPECT_THAT(Plateaus({{"loss", Flat(100, 2)}}, 10), ElementsAre("loss@520"));
  EXPECT_EQ(RuleTester("plateau", R"("patience": 20)").Log("loss", Flat(30, 2)).First().message(),
            "loss is not improving: it is about 2 at step 23 on rank 0, and was 2 in the first "
            "quarter of its steps.");
}

TEST(PlateauTest, GainThatIsDueGrowsToTheLimitAtFourTimesThePatience) {
  // The two stretches that it compares have their middles at 5/32 and 3/4 of the steps.
  // These gains stand out of the noise, so half of the limit is enough.
  const auto gaining = [](double gain) {
    return Curve(9000, [&](int i) { return std::pow(1 + i, -gain / std::log(4.8)); });
  };
  EXPECT_THAT(Plateaus({{"loss", gaining(0.011)}}), IsEmpty());
  EXPECT_THAT(Plateaus({{"loss", gaining(0.008)}}), ElementsAre("loss@2049"));
  EXPECT_THAT(Plateaus({{"loss", gaining(0.002)}}), ElementsAre("loss@513"));
}

TEST(PlateauTest, NoiseThatCouldHideTheGainKeepsItQuiet) {
  EXPECT_THAT(Plateaus({{"loss", Curve(3000, [](int i) { return 1 + 2 * (i % 2); })}}), IsEmpty());
}

TEST(PlateauTest, LossThatHasLearntMustBeFlatFromASixteenthOfItsSteps) {
  EXPECT_THAT(Plateaus({{"loss", Flat(200, 10) + Flat(4000, 2)}}), ElementsAre("loss@4097"));
  EXPECT_THAT(Plateaus({{"loss", Flat(200, 10) + Flat(4000, 0.09)}}),
              IsEmpty());  // It has learnt all.
}

TEST(PlateauTest, StepsThatEachHaveAnEvaluationAreEpochs) {
  EXPECT_THAT(Plateaus({{"loss", Flat(30, 2)}, {"val_loss", Flat(30, 2)}}), ElementsAre("loss@23"));
  EXPECT_THAT(Plateaus({{"loss", Flat(30, 2)}, {"val_acc", Flat(30, 0.1)}}),
              ElementsAre("loss@23"));
}

TEST(PlateauTest, WarmUpAndACurveWithoutItsEarlyPartAreLeftAlone) {
  EXPECT_THAT(Plateaus({{"loss", Flat(1000, 2)}, {"lr", Curve(1000, [](int i) { return i; })}}),
              IsEmpty());
  EXPECT_THAT(RuleTester("plateau").Log("loss", Flat(2000, 2), 1000).Reports(), IsEmpty());
}

TEST(PlateauTest, OfSeveralLossesWithoutATotalAllMustBeFlat) {
  const Values falling = Curve(600, [](int i) { return 1.0 / (1 + i); });
  EXPECT_THAT(Plateaus({{"box_loss", Flat(600, 2)}, {"cls_loss", falling}}), IsEmpty());
  EXPECT_THAT(Plateaus({{"box_loss", Flat(514, 2)}, {"cls_loss", Flat(514, 1)}}),
              ElementsAre("cls_loss@513"));
}

}  // namespace
}  // namespace outfeed::watchdog
