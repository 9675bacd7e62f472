#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

const Values kCollapse = Flat(40, 2) + Flat(60, 0);

std::vector<std::string> Zeros(const std::vector<std::pair<std::string_view, Values>>& series,
                               int64_t stride = 1) {
  return RuleTester("zero_loss").LogTogether(series, stride).Reports();
}

TEST(ZeroLossTest, LossThatDropsToZeroAlertsAfterTwentyStepsAndFourPoints) {
  EXPECT_EQ(
      RuleTester("zero_loss").Log("loss", kCollapse).First().message(),
      "loss is exactly 0 at step 60 on rank 0, and has had no other finite value for 20 steps.");
  EXPECT_THAT(Zeros({{"loss", kCollapse}}, 100), ElementsAre("loss@4300"));
  EXPECT_THAT(Zeros({{"loss", Flat(40, 2) + Flat(20, 0) + Values{2}}}), IsEmpty());
}

TEST(ZeroLossTest, LossThatHasComeDownToItIsLeftAlone) {
  EXPECT_THAT(
      Zeros({{"loss",
              Curve(500, [](int i) { return std::round(1e4 * std::exp(-i / 20.0)) / 1e4; })}}),
      IsEmpty());
}

TEST(ZeroLossTest, SteadyLossDoesNotDropThereHoweverMuchItHasLearnt) {
  EXPECT_THAT(Zeros({{"loss", Flat(5, 11) + Flat(200, 0.3) + Flat(21, 0)}}),
              ElementsAre("loss@225"));
}

TEST(ZeroLossTest, LossThatIsOftenZeroGetsFourTimesItsLongestStretch) {
  const Values gappy = Flat(5, 2) + Flat(15, 0) + Flat(20, 2);
  EXPECT_THAT(Zeros({{"loss", gappy + Flat(59, 0)}}), IsEmpty());
  EXPECT_THAT(Zeros({{"loss", gappy + Flat(60, 0)}}), ElementsAre("loss@99"));
}

TEST(ZeroLossTest, GradientNormOrAnotherLossThatMovesShowsLife) {
  const Values moving = Curve(100, [](int i) { return 1 + i; });
  EXPECT_THAT(Zeros({{"loss", kCollapse}, {"grad_norm", moving}}), IsEmpty());
  EXPECT_THAT(Zeros({{"mask_loss", kCollapse}, {"box_loss", moving}}), IsEmpty());
  for (const double norm : {0.0, 1.414, kNan})
    EXPECT_THAT(Zeros({{"loss", kCollapse}, {"grad_norm", Flat(100, norm)}}),
                ElementsAre("loss@60"));
}

TEST(ZeroLossTest, LossThatBeginsAtZeroGetsEightPointsUnlessItsEvaluationIsZeroToo) {
  for (const auto& [evaluation, report] : {std::pair(1.0, "loss@700"), {0.0, "loss@100"}}) {
    RuleTester tester("zero_loss");
    tester.history.has_peers = false;
    tester.LogTogether({{"loss", Flat(9, 0)}, {"val_loss", Flat(9, evaluation)}}, 100);
    EXPECT_THAT(tester.Reports(), ElementsAre(report));
  }
}

TEST(ZeroLossTest, RankThatOnlyEverLogsZeroMayBeAStageOfAPipeline) {
  EXPECT_THAT(Zeros({{"loss", Flat(99, 0)}}), IsEmpty());
  EXPECT_THAT(Zeros({{"loss", Flat(99, 0)}, {"grad_norm", Flat(99, 0)}}), ElementsAre("loss@20"));
}

}  // namespace
}  // namespace outfeed::watchdog
