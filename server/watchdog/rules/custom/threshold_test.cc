#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(ThresholdTest, ValueMustBePastItForPatiencePointsWhichNanDoesNotInterrupt) {
  RuleTester tester("threshold",
                    R"("names": ["gpu/*"], "exclude": ["gpu/fan"], "above": 90, "patience": 3)");
  for (const char* name : {"gpu/heat", "gpu/fan", "cpu/heat"})
    tester.Log(name, {95, 95, 90, 95, kNan, 95, 96, 97});
  EXPECT_THAT(tester.Reports(), ElementsAre("gpu/heat@6"));
  EXPECT_EQ(tester.First().message(),
            "gpu/heat is 96 at step 6 on rank 0, above the threshold of 90 for 3 points.");
}

TEST(ThresholdTest, EachSeriesHasEpisodesOfItsOwnOnEitherSide) {
  RuleTester tester("threshold", R"("names": ["*"], "above": 1, "below": 0)");
  tester.Log("a", {0, 1, kInf}).Log("b", Values{-1} + Flat(10, 0));
  EXPECT_THAT(tester.Reports(), ElementsAre("a@2", "b@0", "b@10 over"));
  EXPECT_TRUE(tester.findings[1].alert.evidence().has_limit());  // Although it is 0.
}

TEST(ThresholdTest, StatisticMakesItJudgeTensorsInPlaceOfScalars) {
  for (const auto& [statistic, value] : {std::pair("mean", "-1"),
                                         {"std", "4.12311"},
                                         {"min", "-8"},
                                         {"max", "2"},
                                         {"abs_max", "8"},
                                         {"zero_fraction", "0.25"}}) {
    RuleTester tester("threshold", absl::StrCat(R"("names": ["x"], "below": 9, "statistic": ")",
                                                statistic, "\""));
    tester.Log("x", {0}).LogTensor("x/probe", 1, {-8, 2});
    tester.LogTensor("x", 2, {-8, 0, 2, 2});
    EXPECT_EQ(tester.First().message(),
              absl::StrCat("The ", statistic, " of x is ", value,
                           " at step 2 on rank 0, below the threshold of 9."));
  }
}

TEST(ThresholdTest, ItJudgesDerivedSeries) {
  RuleTester tester("threshold", R"("names": ["eval/auc"], "below": 0.6)");
  tester.checker.CheckDerived(*tester.rules, {.name = "eval/auc", .step = 3, .value = 0.5});
  EXPECT_THAT(tester.Reports(), ElementsAre("eval/auc@3"));
}

}  // namespace
}  // namespace outfeed::watchdog
