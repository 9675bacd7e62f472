#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> BadSeries(std::string_view name, const Values& values) {
  RuleTester tester("non_finite_series");
  int64_t step = 0;
  for (const double value : values) tester.Log(name, {value}, step++).Send();
  return tester.Reports();
}

TEST(NonFiniteSeriesTest, SeriesThatWasFiniteAlertsAtItsFifthBadPointWhateverItsName) {
  for (const char* name : {"nll", "mse", "ce", "loss/variance", "lr"}) {
    EXPECT_THAT(BadSeries(name, Flat(3, 1) + Flat(4, kNan)), IsEmpty());
    EXPECT_THAT(BadSeries(name, Flat(3, 1) + Flat(5, kNan)), ElementsAre(absl::StrCat(name, "@3")));
  }
  RuleTester tester("non_finite_series");
  EXPECT_EQ(tester.Log("mse", Values{1} + Flat(9, kInf)).First().message(),
            "mse became Inf at step 1 on rank 0, and has stayed so for 5 points.");
  EXPECT_EQ(tester.Stop(), "");
}

TEST(NonFiniteSeriesTest, SeriesThatNeverWasFiniteOrOftenIsNotIsLeftAlone) {
  EXPECT_THAT(BadSeries("ap/unicorn", Flat(99, kNan)), IsEmpty());
  const Values gappy = Values{1} + Flat(4, kNan) + Values{1};
  EXPECT_THAT(BadSeries("ap/rare", gappy + Flat(7, kNan)), IsEmpty());
  EXPECT_THAT(BadSeries("ap/rare", gappy + Flat(8, kNan)), ElementsAre("ap/rare@6"));
}

TEST(NonFiniteSeriesTest, LossesAndTheMachinesSeriesAreLeftAlone) {
  for (const char* name : {"val/loss", "system/gpu/power", "watch/update_ratio/fc.bias"})
    EXPECT_THAT(BadSeries(name, Values{1} + Flat(99, kNan)), IsEmpty());
}

TEST(NonFiniteSeriesTest, GradientNormMustOutlastTheStepsThatAScalerSkips) {
  EXPECT_THAT(BadSeries("grad_norm", Flat(20, kInf) + Flat(9, 1)), IsEmpty());
  EXPECT_THAT(BadSeries("grad_norm", Flat(21, kNan)), ElementsAre("grad_norm@0"));
  EXPECT_THAT(
      RuleTester("non_finite_series").LogTogether({{"grad_norm", Flat(5, kNan)}}, 10).Reports(),
      ElementsAre("grad_norm@0"));
}

}  // namespace
}  // namespace outfeed::watchdog
