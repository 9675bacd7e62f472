#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(AttentionGrowthTest, LogitsMustBeLargeAndHaveGrown) {
  const auto causes = [](std::string_view early, std::string_view late) {
    return RuleTester("attention_growth").Audits(early, 0, 30).Audits(late, 30).Causes();
  };
  EXPECT_THAT(causes("attention_logit: 5", "attention_logit: 1500"),
              ElementsAre("attention_growth@30"));
  EXPECT_THAT(causes("attention_logit: 5", "attention_logit: 900"), IsEmpty());
  EXPECT_THAT(causes("attention_logit: 1400", "attention_logit: 1500"), IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
