#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> CausesOfScaling(std::string_view audit) {
  return RuleTester("loss_scaling").Audits(audit).Causes();
}

TEST(LossScalingTest, NormsTellTheOrderOfUnscalingAndClipping) {
  EXPECT_THAT(CausesOfScaling("loss_scale: 1024 backward_norm: 3 update_norm: 3"), IsEmpty());
  EXPECT_THAT(CausesOfScaling("loss_scale: 512 backward_norm: 3 update_norm: 0.1"), IsEmpty());
  EXPECT_THAT(CausesOfScaling("loss_scale: 1000 backward_norm: 3 update_norm: 0.001"),
              ElementsAre("clipped_before_unscaling@20"));
  EXPECT_THAT(CausesOfScaling("loss_scale: 1000 backward_norm: 3 update_norm: 3000"),
              ElementsAre("never_unscaled@10"));
}

TEST(LossScalingTest, SkipsCountOnceTheScaleIsBelowOne) {
  EXPECT_THAT(CausesOfScaling("loss_scale: 4 skipped_steps: 14"), IsEmpty());
  EXPECT_THAT(CausesOfScaling("loss_scale: 0.1 skipped_steps: 20"),
              ElementsAre("always_skipped@0"));
  RuleTester tester("loss_scaling");
  tester.Report(17, R"(operation {name: "div" node: "SqrtBackward0"})")
      .Audits("loss_scale: 0.1 skipped_steps: 20", 20);
  EXPECT_THAT(tester.Causes(), ElementsAre("root_of_zero@20"));
}

}  // namespace
}  // namespace outfeed::watchdog
