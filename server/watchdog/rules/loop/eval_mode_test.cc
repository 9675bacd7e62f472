#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(EvalModeTest, TwoAuditsMustFindModulesThatMind) {
  constexpr char kAudit[] = R"(in_eval_mode {count: 4 name: "drop"})";
  EXPECT_THAT(RuleTester("eval_mode").Audits("in_eval_mode {}", 0, 30).Audits(kAudit, 30).Causes(),
              ElementsAre("eval_mode@40"));
  EXPECT_THAT(RuleTester("eval_mode").Audits(kAudit, 0, 10).Audits("in_eval_mode {}", 10).Causes(),
              IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
