#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(EpisodesTest, LastingFaultIsReportedAgainEverLessOften) {
  const auto rules = RulesFrom("");
  Episodes episodes(0);
  std::vector<int> reported;
  for (int count = 1; count <= 100; ++count) {
    const Finding* found = episodes.Fail((*rules)[divergence::kRule], {"loss", count}, {}, false);
    if (found == nullptr) continue;
    reported.push_back(count);
    EXPECT_EQ(found->reminder, count > 1);
  }
  EXPECT_THAT(reported, ElementsAre(1, 11, 21, 31, 46, 69));
}

TEST(EpisodesTest, EightSeriesOfOneRuleCanBeAtFaultAtATime) {
  RuleTester tester("non_finite_loss");
  for (int i = 0; i < 100; ++i) tester.Log(absl::StrCat("task", i, "/loss"), {kNan});
  EXPECT_EQ(tester.Reports().size(), 8);
}

TEST(EpisodesTest, EpisodeOfAnEarlierConnectionCanEnd) {
  RuleTester tester("non_finite_loss");
  tester.episodes.Adopt((*tester.rules)[non_finite_loss::kRule], "loss", 0);
  EXPECT_THAT(tester.Log("loss", Flat(10, 1), 1).Reports(), ElementsAre("loss@10 over"));
}

}  // namespace
}  // namespace outfeed::watchdog
