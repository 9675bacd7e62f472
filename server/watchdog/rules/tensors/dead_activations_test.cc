#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(DeadActivationsTest, LimitOfItsValuesMustBeZeroInPatienceSummaries) {
  RuleTester tester("dead_activations");
  for (int step = 0; step < 300; step += 50) {
    tester.LogTensor("sparse/output", step, Flat(198, 0) + Flat(2, 1));
    tester.LogTensor("relu/output", step, step < 100 ? Flat(200, 1) : Flat(199, 0) + Values{1});
  }
  EXPECT_THAT(tester.Reports(), ElementsAre("relu/output@200"));
  EXPECT_EQ(tester.First().message(),
            "relu/output is dead: 99.5% of its values are zero at step 200 on rank 0, as for the "
            "last 100 steps.");
  EXPECT_EQ(tester.First().evidence().lead_up(0).step(), 50);
}

TEST(DeadActivationsTest, SummariesMustSpanTwentySteps) {
  RuleTester tester("dead_activations");
  for (int step = 0; step < 25; ++step) tester.LogTensor("relu/output", step, OfSize(0));
  EXPECT_THAT(tester.Reports(), ElementsAre("relu/output@20"));
}

TEST(DeadActivationsTest, MasksSmallTensorsAndOtherRolesAreLeftAlone) {
  RuleTester tester("dead_activations", R"("patience": 1)");
  tester.LogTensor("padding_mask/output", 0, OfSize(0));
  tester.LogTensor("small/output", 0, Flat(15, 0));
  tester.LogTensor("fc.weight", 0, OfSize(0), v1::TENSOR_ROLE_WEIGHT);
  tester.LogTensor("hidden", 1, OfSize(0), v1::TENSOR_ROLE_ACTIVATION);
  EXPECT_THAT(tester.Reports(), ElementsAre("hidden@1"));
}

}  // namespace
}  // namespace outfeed::watchdog
