#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(NonFiniteTensorTest, ReportNamesTheFirstOfTheStepWithItsCounts) {
  RuleTester tester("non_finite_tensor");
  tester.LogTensor("fc.weight", 7, {kNan}, v1::TENSOR_ROLE_WEIGHT);
  tester.LogTensor("fc/output/probe", 7, {1, kInf}).set_order(5);
  tester.LogTensor("fc/output", 7, Flat(1022, 1) + Values{kInf, -kInf}).set_order(5);
  EXPECT_THAT(tester.Reports(), ElementsAre("fc/output@7"));
  EXPECT_EQ(tester.First().message(),
            "fc/output (forward pass) holds Inf at step 7 on rank 0: 2 of 1,024 values.");
}

TEST(NonFiniteTensorTest, ProbeSpeaksForItsTensorWithoutCounts) {
  RuleTester tester("non_finite_tensor");
  tester.LogTensor("fc.weight/probe", 7, {kNan, kNan}, v1::TENSOR_ROLE_WEIGHT);
  EXPECT_EQ(tester.First().message(), "fc.weight (weight update) holds NaN at step 7 on rank 0.");
  EXPECT_EQ(tester.findings[0].phase, v1::PHASE_UPDATE);
}

TEST(NonFiniteTensorTest, MasksAndSkippedStepsAreLeftAlone) {
  RuleTester tester("non_finite_tensor");
  tester.LogTensor("scores", 0, {1, -kInf});
  tester.LogTensor("fc.weight/grad", 0, {kNan}).set_step_skipped(true);
  tester.LogTensor("fc.weight/grad", 1, {-kInf});
  EXPECT_THAT(tester.Reports(), ElementsAre("fc.weight/grad@1"));
}

TEST(NonFiniteTensorTest, ThreeFineStepsOfTheReducedGradientEndItButProbesDoNot) {
  RuleTester tester("non_finite_tensor");
  tester.LogTensor("fc/local_grad", 0, {kNan}, v1::TENSOR_ROLE_GRADIENT);
  for (int step = 1; step < 5; ++step) tester.LogTensor("fc/grad/probe", step, {1, 2});
  for (int step = 5; step < 9; ++step) tester.LogTensor("fc/grad", step, {1, 2});
  EXPECT_THAT(tester.Reports(), ElementsAre("fc/local_grad@0", "fc/grad@7 over"));
}

}  // namespace
}  // namespace outfeed::watchdog
