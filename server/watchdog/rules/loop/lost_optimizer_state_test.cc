#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

// The job's step numbers at its first update and four updates later.
std::vector<std::string> CausesOfAFreshStart(int64_t first, int64_t later) {
  return RuleTester("lost_optimizer_state")
      .Report(first, R"(index: 0 audit {optimizer {name: "Adam" is_new: true}})")
      .Report(later, R"(index: 4 audit {optimizer {name: "Adam"}})")
      .Causes();
}

TEST(LostOptimizerStateTest, FirstUpdateMustComeLateInTheJobsOwnUnit) {
  EXPECT_THAT(CausesOfAFreshStart(500, 504), ElementsAre("lost_optimizer_state@504"));
  EXPECT_THAT(CausesOfAFreshStart(1, 5), IsEmpty());
  EXPECT_THAT(CausesOfAFreshStart(4096, 5 * 4096), IsEmpty());
  EXPECT_THAT(CausesOfAFreshStart(0, 0), IsEmpty());
}

TEST(LostOptimizerStateTest, OptimizerThatIsMadeAnewIsToldOnce) {
  EXPECT_THAT(RuleTester("lost_optimizer_state")
                  .Audits(R"(optimizer {name: "Adam"})", 0, 30)
                  .Audits(R"(optimizer {name: "Adam" replacements: 1})", 30)
                  .Causes(),
              ElementsAre("lost_optimizer_state@30"));
}

}  // namespace
}  // namespace outfeed::watchdog
