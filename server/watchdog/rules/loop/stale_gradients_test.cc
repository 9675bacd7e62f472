#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

constexpr char kStaleAudit[] =
    R"(stale {count: 3 name: "fc.weight" share: 1} backward_at {file: "train.py" line: 7})";

TEST(StaleGradientsTest, ThreeAuditsInARowNameTheBackwardPass) {
  RuleTester tester("stale_gradients");
  tester.Audits(kStaleAudit, 0, 20).Audits("stale {}", 20, 30).Audits(kStaleAudit, 30, 60);
  EXPECT_THAT(tester.Causes(), ElementsAre("stale_gradients@50"));
  EXPECT_EQ(tester.First().cause().source().line(), 7);
  EXPECT_EQ(
      tester.First().cause().evidence(0),
      "The backward pass found a gradient from an earlier step in fc.weight and 2 other weights.");
}

TEST(StaleGradientsTest, AuditThatSawNoUpdateNeitherCountsNorClears) {
  EXPECT_THAT(RuleTester("stale_gradients")
                  .Audits(kStaleAudit, 0, 20)
                  .Audits("", 20, 50)
                  .Audits(kStaleAudit, 50, 60)
                  .Causes(),
              ElementsAre("stale_gradients@50"));
}

TEST(StaleGradientsTest, TenFineAuditsEndIt) {
  EXPECT_THAT(RuleTester("stale_gradients")
                  .Audits(kStaleAudit, 0, 30)
                  .Audits("stale {}", 30, 200)
                  .Reports(),
              ElementsAre("@20", "@120 over"));
}

}  // namespace
}  // namespace outfeed::watchdog
