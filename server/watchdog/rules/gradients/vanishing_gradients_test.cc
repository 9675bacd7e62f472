#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(VanishingGradientsTest, NormMustStayUnderTheLimitForTwentySteps) {
  RuleTester tester("vanishing_gradients");
  tester.Log("grad_norm", Values{1} + Flat(20, 0) + Values{1e-7} + Flat(21, 9e-8));
  EXPECT_THAT(tester.Reports(), ElementsAre("grad_norm@42"));
  EXPECT_EQ(tester.First().message(),
            "Gradients are vanishing: grad_norm is 9e-8 at step 42 on rank 0, and has been under "
            "1e-7 for 20 steps.");
}

TEST(VanishingGradientsTest, TensorIsJudgedByItsLargestValueInPatienceSummaries) {
  RuleTester tester("vanishing_gradients");
  for (int step = 0; step < 300; step += 50) {
    tester.LogTensor("conv.bias/grad", step, OfSize(1e-10));
    tester.LogTensor("unused.weight/grad", step, OfSize(0));
    tester.LogTensor("sparse.weight/grad", step, Flat(99, 0) + Values{2e-7});
    tester.LogTensor("fc.weight/grad", step, OfSize(1e-10));
  }
  EXPECT_THAT(tester.Reports(), ElementsAre("fc.weight/grad@100"));
  EXPECT_EQ(tester.First().message(),
            "Gradients are vanishing: the largest value of fc.weight/grad is 1e-10 at step 100 on "
            "rank 0, and has been under 1e-7 for 100 steps.");
}

TEST(VanishingGradientsTest, BiasIsJudgedIfItIsNamed) {
  RuleTester tester("vanishing_gradients", R"("names": ["*bias*"], "patience": 1)");
  tester.LogTensor("conv.bias/grad", 0, OfSize(1e-10));
  EXPECT_THAT(tester.Reports(), ElementsAre("conv.bias/grad@0"));
}

TEST(VanishingGradientsTest, RunWhoseLossIsBelowAHundredthOfItsStartIsLeftAlone) {
  const auto reports = [](double loss) {
    return RuleTester("vanishing_gradients")
        .Log("loss", Flat(5, 1) + Flat(200, loss))
        .Log("grad_norm", Flat(30, 1e-9))
        .Reports();
  };
  EXPECT_THAT(reports(0.009), IsEmpty());
  EXPECT_THAT(reports(0.011), ElementsAre("grad_norm@20"));
}

TEST(VanishingGradientsTest, PartThatFallsToAHundredthMutesNothing) {
  for (const char* other : {"loss", "box_loss"}) {
    RuleTester tester("vanishing_gradients");
    tester.Log("mask_loss", Flat(5, 1) + Flat(200, 0.001)).Send().Log(other, Flat(200, 1));
    EXPECT_THAT(tester.Log("grad_norm", Flat(30, 1e-9)).Reports(), ElementsAre("grad_norm@20"));
  }
}

}  // namespace
}  // namespace outfeed::watchdog
