#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

constexpr v1::TensorRole kWeight = v1::TENSOR_ROLE_WEIGHT;

TEST(UnchangingWeightsTest, WeightThatIgnoresItsGradientIsReportedButNotAFrozenOne) {
  RuleTester tester("unchanging_weights");
  for (int step = 0; step < 300; step += 50) {
    tester.LogTensor("rounded/grad", step, OfSize(9e-5));
    tester.LogTensor("stuck/grad", step, OfSize(2e-4));
    for (const char* name : {"frozen", "rounded", "stuck"})
      tester.LogTensor(name, step, OfSize(1), kWeight);
    tester.LogTensor("moving", step, OfSize(1 + step), kWeight);
  }
  EXPECT_THAT(tester.Reports(), ElementsAre("stuck@100"));
  EXPECT_EQ(
      tester.First().message(),
      "stuck has not changed in 100 steps at step 100 on rank 0, although it has a gradient.");
}

TEST(UnchangingWeightsTest, WeightsThatAllStandAreReportedUnlessTheLossHasFallenByATenth) {
  const auto train = [](RuleTester& tester, double loss) {
    tester.Log("loss", Flat(5, 1) + Flat(100, loss));
    for (int step = 0; step < 300; step += 50) tester.LogTensor("fc", step, OfSize(1), kWeight);
    return tester.Reports();
  };
  RuleTester learning("unchanging_weights");
  EXPECT_THAT(train(learning, 0.89), IsEmpty());
  RuleTester standing("unchanging_weights");
  EXPECT_THAT(train(standing, 0.91), ElementsAre("fc@100"));
  EXPECT_THAT(standing.First().message(), ::testing::EndsWith(", nor has any other weight."));
}

TEST(UnchangingWeightsTest, ItMustStandForAFifthOfAllSteps) {
  RuleTester tester("unchanging_weights");
  for (int step = 0; step < 1400; step += 50)
    tester.LogTensor("fc", step, OfSize(std::min(step, 1000)), kWeight);
  EXPECT_THAT(tester.Reports(), ElementsAre("fc@1250"));
}

TEST(UnchangingWeightsTest, StepsThatAScalerSkipsDoNotCount) {
  for (const bool skipped : {false, true}) {
    RuleTester tester("unchanging_weights");
    for (const int step : {0, 10, 20})
      tester.LogTensor("w", step, OfSize(1), v1::TENSOR_ROLE_WEIGHT).set_step_skipped(skipped);
    EXPECT_EQ(tester.Reports().size(), skipped ? 0 : 1);
  }
}

}  // namespace
}  // namespace outfeed::watchdog
