#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(UntrainedWeightsTest, TheOptimizerTellsWhichMistakeItIs) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(unoptimized {count: 2} optimizer {name: "Adam"})", "missing_from_optimizer@30"},
      {R"(unoptimized {count: 2} optimizer {name: "Adam" stray_tensors: 2})", "stale_optimizer@30"},
      {"unoptimized {count: 2}", "no_update@30"},
      {"cut_off {count: 2}", "no_backward@30"},
      {R"(unoptimized {} cut_off {count: 2} cut_by: "detach")", "cut_graph@30"}};
  for (const auto& [audit, cause] : cases) {
    EXPECT_THAT(RuleTester("untrained_weights").Audits(audit).Causes(), ElementsAre(cause));
  }
}

TEST(UntrainedWeightsTest, OptimizerThatStepsLateIsInTime) {
  EXPECT_THAT(RuleTester("untrained_weights")
                  .Audits("unoptimized {count: 2}", 0, 30)
                  .Audits("unoptimized {}", 30)
                  .Causes(),
              IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
