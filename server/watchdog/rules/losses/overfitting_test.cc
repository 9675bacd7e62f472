#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> CausesOfCurves(const Values& training, const Values& evaluation) {
  return RuleTester("overfitting")
      .LogTogether({{"loss", training}, {"val/loss", evaluation}}, 100)
      .Causes();
}

TEST(OverfittingTest, EvaluationMustWorsenForLongWhileTrainingImproves) {
  const Values falling = Curve(30, [](int i) { return 2 * std::pow(0.8, i); });
  const Values turning = Curve(30, [](int i) { return 1 + std::abs(i - 10) * 0.07; });
  EXPECT_THAT(CausesOfCurves(falling, turning), ElementsAre("overfitting@1700"));
  EXPECT_THAT(CausesOfCurves(Flat(30, 2), turning), IsEmpty());
  EXPECT_THAT(CausesOfCurves(falling, Curve(30, [](int i) { return i % 4 == 0 ? 1 : 1.5; })),
              IsEmpty());
  EXPECT_THAT(CausesOfCurves(falling, Values{5} + Flat(9, 0.01) + Flat(20, 0.02)), IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
