#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

// The loss is 1 but for steps 40 to before `end`, and `report_at` gives each StepReport.
template <typename Fields>
std::vector<std::string> CausesOfSpike(int end, Fields report_at) {
  RuleTester tester("loss_spike");
  for (int step = 0; step < 60; ++step) {
    tester.Log("loss", {step >= 40 && step < end ? 9.0 : 1.0}, step).Send();
    tester.Report(step, absl::StrCat("of_step {", report_at(step), "}"));
  }
  return tester.Causes();
}

TEST(SpikeCausesTest, WhatChangedWithItIsNamed) {
  EXPECT_THAT(CausesOfSpike(
                  45, [](int step) { return step < 38 ? "learning_rate: 1" : "learning_rate: 5"; }),
              ElementsAre("rate_jump@40"));
  EXPECT_THAT(
      CausesOfSpike(45, [](int step) { return step == 40 ? "batch_size: 255" : "batch_size: 1"; }),
      ElementsAre("odd_batch@40"));
  EXPECT_THAT(
      CausesOfSpike(
          45, [](int step) { return step == 50 ? R"(jump {name: "fc/output" steps: 25})" : ""; }),
      ElementsAre("layer_jump@40"));
}

TEST(SpikeCausesTest, WhatChangedAtAnotherTimeIsNot) {
  EXPECT_THAT(CausesOfSpike(
                  45, [](int step) { return step < 20 ? "learning_rate: 1" : "learning_rate: 5"; }),
              IsEmpty());
  EXPECT_THAT(
      CausesOfSpike(45, [](int step) { return step == 43 ? "batch_size: 255" : "batch_size: 1"; }),
      IsEmpty());
  EXPECT_THAT(
      CausesOfSpike(
          45, [](int step) { return step == 50 ? R"(jump {name: "fc/output" steps: 1})" : ""; }),
      IsEmpty());
}

TEST(SpikeCausesTest, OneThatIsOverAtOnceCameFromItsBatch) {
  EXPECT_THAT(CausesOfSpike(41, [](int) { return ""; }), ElementsAre("odd_batch@40"));
}

TEST(SpikeCausesTest, ALoggedRateServesWithoutAWatcher) {
  RuleTester tester("loss_spike");
  tester.LogTogether({{"lr", Flat(39, 0.1) + Flat(11, 1)}, {"loss", Flat(40, 1) + Flat(10, 9)}});
  EXPECT_THAT(tester.Causes(), ElementsAre("rate_jump@40"));
}

}  // namespace
}  // namespace outfeed::watchdog
