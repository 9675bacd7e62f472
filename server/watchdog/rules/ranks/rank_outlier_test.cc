#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

// A rank for each curve, as its writer publishes it.
Ranks RanksWith(const std::vector<Values>& curves) {
  Ranks ranks = {.now = kNow};
  for (const Values& curve : curves) {
    RuleTester writer("rank_outlier");
    RankState& rank = ranks.ranks.emplace_back(RankAt(ranks.ranks.size(), curve.size()));
    writer.Log("loss", curve).Send().checker.Publish(*writer.rules, rank.progress);
  }
  return ranks;
}

std::vector<std::string> Outliers(const std::vector<Values>& curves) {
  return RuleTester("rank_outlier").Show(RanksWith(curves)).Reports();
}

TEST(RankOutlierTest, WriterPublishesTheMeansOfItsLatestCompleteBlocks) {
  const Ranks ranks = RanksWith({Curve(8 * 50 + 3, [](int i) { return 1.0 + i; })});
  const storage::LossBlocks& loss = ranks.ranks[0].progress.losses(0);
  ASSERT_EQ(loss.means_size(), 48);
  for (int i = 0; i < 48; ++i) {
    EXPECT_EQ(loss.first_steps(i), 8 * (i + 2));
    EXPECT_EQ(loss.means(i), 8 * (i + 2) + 4.5);
  }
}

TEST(RankOutlierTest, RankMustDifferFromTheMedianByTheLimitForPatienceBlocks) {
  EXPECT_THAT(Outliers({Flat(33, 1), Flat(33, 1.49), Flat(33, 1)}), IsEmpty());
  EXPECT_THAT(Outliers({Flat(32, 1), Flat(32, 1.51), Flat(32, 1)}), IsEmpty());
  EXPECT_EQ(
      RuleTester("rank_outlier")
          .Show(RanksWith({Flat(33, 1), Flat(33, 0.66), Flat(33, 1)}))
          .First()
          .message(),
      "loss stands apart on rank 1: it is about 0.66 at step 31, against 1 on the other ranks.");
}

TEST(RankOutlierTest, OfTwoRanksTheHigherIsNamed) {
  EXPECT_EQ(RuleTester("rank_outlier").Show(RanksWith({Flat(33, 1), Flat(33, 2)})).First().rank(),
            1);
  EXPECT_EQ(RuleTester("rank_outlier").Show(RanksWith({Flat(33, 2), Flat(33, 1)})).First().rank(),
            0);
}

TEST(RankOutlierTest, NoiseLossesNearZeroAndStagesWithoutALossAreLeftAlone) {
  const auto noisy = [](double level) {
    return Curve(200, [&](int i) { return level + (i % 2 == 0 ? 0.5 : -0.5); });
  };
  EXPECT_THAT(Outliers({noisy(1), noisy(2)}), IsEmpty());
  EXPECT_THAT(Outliers({Flat(8, 9) + Flat(200, 0.1), Flat(8, 9) + Flat(200, 0.5)}), IsEmpty());
  EXPECT_THAT(Outliers({Flat(50, 0), Flat(50, 2)}), IsEmpty());
}

TEST(RankOutlierTest, EpisodeEndsWhenTheRanksAgreeAgain) {
  EXPECT_THAT(Outliers({Flat(49, 1), Flat(40, 3) + Flat(9, 1)}),
              ElementsAre("loss@31", "@47 over"));
}

}  // namespace
}  // namespace outfeed::watchdog
