#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

template <typename Rate>
std::vector<std::string> CausesOfSchedule(int steps, Rate rate_at) {
  RuleTester tester("spent_schedule");
  for (int step = 0; step < steps; ++step) {
    tester.Report(step, absl::StrCat("of_step {learning_rate: ", rate_at(step), "}"));
    if (step % 10 == 0) tester.Report(step, "audit {}");
  }
  return tester.Causes();
}

TEST(SpentScheduleTest, RateMustBeSpentForAFifthOfTheSteps) {
  const auto linear = [](int step) { return std::max(0.0, 1 - step / 400.0); };
  EXPECT_THAT(CausesOfSchedule(500, linear), IsEmpty());
  EXPECT_THAT(CausesOfSchedule(501, linear), ElementsAre("spent_schedule@500"));
}

TEST(SpentScheduleTest, WarmUpFromZeroAndStepsDownAreLeftAlone) {
  EXPECT_THAT(CausesOfSchedule(400, [](int step) { return step / 1e4; }), IsEmpty());
  EXPECT_THAT(CausesOfSchedule(400, [](int step) { return step < 30 ? 1 : 1e-3; }), IsEmpty());
  EXPECT_THAT(CausesOfSchedule(30, [](int) { return 0; }), ElementsAre("zero_learning_rate@20"));
}

}  // namespace
}  // namespace outfeed::watchdog
