#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> Explosions(const Values& norms) {
  return RuleTester("exploding_gradients").Log("grad_norm", norms).Reports();
}

TEST(ExplodingGradientsTest, NormMustPassLimitTimesItsFirstAndItsGeometricMean) {
  EXPECT_THAT(Explosions({1, 16, 399}), IsEmpty());
  EXPECT_THAT(Explosions({16, 1, 1599}), IsEmpty());
  EXPECT_THAT(Explosions({16, 1, 1601}), ElementsAre("grad_norm@2"));
  EXPECT_EQ(RuleTester("exploding_gradients").Log("grad_norm", {1, 16, 401}).First().message(),
            "Gradients are exploding: grad_norm is 401 at step 2 on rank 0, up from about 4.");
}

TEST(ExplodingGradientsTest, NormUnderTenNeverExplodesNorDoesAFirstOne) {
  EXPECT_THAT(Explosions({1e-6, 9.9}), IsEmpty());
  EXPECT_THAT(Explosions({1e12}), IsEmpty());
}

TEST(ExplodingGradientsTest, FirstTensorExplodesIfItIsHuge) {
  RuleTester tester("exploding_gradients");
  tester.LogTensor("a/grad", 0, OfSize(0.9e6));
  tester.LogTensor("b/grad", 0, OfSize(1.1e6));
  EXPECT_THAT(tester.Reports(), ElementsAre("b/grad@0"));
}

TEST(ExplodingGradientsTest, SlowGrowthDoesNotTakeTheUsualSizeAlong) {
  // A hundredfold takes 95 steps at 5% and 463 at 1%. The eighth point past that is reported.
  const auto growing = [](double rate) {
    return Curve(1500, [&](int i) { return std::pow(1 + rate, i); });
  };
  EXPECT_THAT(Explosions(Flat(100, 1) + growing(0.05)), ElementsAre("grad_norm@202"));
  EXPECT_THAT(Explosions(Values{90} + Flat(2000, 1) + growing(0.01)),
              ElementsAre("grad_norm@2471"));
}

TEST(ExplodingGradientsTest, OverflowsOfAScalerAreLeftAlone) {
  EXPECT_THAT(Explosions({1, kInf, 0, kNan, 1, 900}), ElementsAre("grad_norm@5"));
}

TEST(ExplodingGradientsTest, ManyTensorsMakeOneReport) {
  RuleTester tester("exploding_gradients");
  for (const auto& [step, size] : {std::pair(0, 0.01), {1, 0.01}, {2, 1.5}}) {
    for (const char* name : {"fc0.weight/grad", "fc1.weight/grad"})
      tester.LogTensor(name, step, OfSize(size));
  }
  EXPECT_THAT(tester.Reports(), ElementsAre("fc0.weight/grad@2"));
  EXPECT_EQ(tester.First().message(),
            "Gradients are exploding: the root mean square of fc0.weight/grad is 1.5 at step 2 on "
            "rank 0, up from about 0.01.");
  EXPECT_EQ(tester.First().evidence().lead_up_size(), 3);
}

TEST(ExplodingGradientsTest, ScaledSkippedSmallAndOutputsGradientsAreLeftAlone) {
  RuleTester tester("exploding_gradients");
  for (const auto& [step, size] : {std::pair(0, 1.0), {1, 4096}}) {
    tester.LogTensor("scaled/grad", step, OfSize(size)).set_loss_scale(size);
    tester.LogTensor("skipped/grad", step, OfSize(size)).set_step_skipped(step == 1);
    tester.LogTensor("small/grad", step, Flat(15, size));
    tester.LogTensor("fc/output/grad", step, OfSize(size));
  }
  EXPECT_THAT(tester.Reports(), IsEmpty());
}

TEST(ExplodingGradientsTest, ItKnowsTheUsualSizeWhenItIsTurnedOn) {
  RuleTester tester("exploding_gradients", R"("action": "off")");
  EXPECT_THAT(tester.Log("grad_norm", {1, 900}).Reports(), IsEmpty());
  EXPECT_THAT(tester.Set("").Log("grad_norm", {900}, 2).Reports(), ElementsAre("grad_norm@2"));
}

}  // namespace
}  // namespace outfeed::watchdog
