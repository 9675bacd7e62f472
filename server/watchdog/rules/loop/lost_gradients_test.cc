#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(LostGradientsTest, AllMustBeGoneOrZeroWhenTheOptimizerRuns) {
  EXPECT_THAT(RuleTester("lost_gradients").Audits("cleared {count: 9 share: 1}").Causes(),
              ElementsAre("cleared_gradients@20"));
  EXPECT_THAT(RuleTester("lost_gradients").Audits("backward_norm: 2 update_norm: 0").Causes(),
              ElementsAre("cleared_gradients@20"));
  EXPECT_THAT(RuleTester("lost_gradients").Audits("cleared {count: 1 share: 0.3}").Causes(),
              IsEmpty());
  EXPECT_THAT(RuleTester("lost_gradients").Audits("backward_norm: 0 update_norm: 0").Causes(),
              IsEmpty());
}

TEST(LostGradientsTest, PassesThatAreDroppedCountUnlessTheirBatchComesAgain) {
  constexpr char kAudit[] = R"(discarded_share: 0.5 optimizer {name: "SGD"})";
  EXPECT_THAT(
      RuleTester("lost_gradients").Report(0, "of_step {batches: [1, 2]}").Audits(kAudit).Causes(),
      ElementsAre("discarded_gradients@20"));
  EXPECT_THAT(
      RuleTester("lost_gradients").Report(0, "of_step {batches: [1, 1]}").Audits(kAudit).Causes(),
      IsEmpty());
  EXPECT_THAT(RuleTester("lost_gradients")
                  .Audits(R"(discarded_share: 0.1 optimizer {name: "SGD"})")
                  .Causes(),
              IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
