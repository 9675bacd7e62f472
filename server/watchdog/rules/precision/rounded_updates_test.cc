#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

template <typename Rate>
std::vector<std::string> CausesOfRounding(int steps, Rate rate_at) {
  RuleTester tester("rounded_updates");
  for (int step = 0; step < steps; ++step) {
    tester.Report(step, absl::StrCat("of_step {learning_rate: ", rate_at(step), "}"));
    if (step % 10 == 0) tester.Report(step, "audit {rounded_away {count: 4 share: 0.9}}");
  }
  return tester.Causes();
}

TEST(RoundedUpdatesTest, OnlyStepsAtTheFullRateCount) {
  EXPECT_THAT(CausesOfRounding(100, [](int) { return 1e-5; }), ElementsAre("rounded_updates@20"));
  EXPECT_THAT(CausesOfRounding(100, [](int step) { return std::min(step, 55); }),
              ElementsAre("rounded_updates@80"));
  EXPECT_THAT(CausesOfRounding(100, [](int step) { return step < 15 ? 1 : 0.1; }), IsEmpty());
}

TEST(RoundedUpdatesTest, SomeRoundingIsUsual) {
  EXPECT_THAT(RuleTester("rounded_updates")
                  .Report(0, "of_step {learning_rate: 1}")
                  .Audits("rounded_away {count: 4 share: 0.7}")
                  .Causes(),
              IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
