#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(RoundedPositionsTest, TellsHowManyValuesAreLeft) {
  RuleTester tester("rounded_positions");
  tester.Audits("rounded_table {dtype: D_TYPE_BFLOAT16 count: 2048 distinct: 641}");
  EXPECT_THAT(tester.Causes(), ElementsAre("rounded_positions@10"));
  EXPECT_EQ(tester.First().cause().summary(),
            "A table of positions is in bfloat16, which is too coarse for it.");
  EXPECT_EQ(tester.First().cause().evidence(0), "It has 641 distinct values of 2,048.");
}

TEST(RoundedPositionsTest, TypeThatTheServerDoesNotKnowIsNotNamed) {
  RuleTester tester("rounded_positions");
  EXPECT_EQ(tester.Audits("rounded_table {dtype: 99}").First().cause().summary(),
            "A table of positions is in its type, which is too coarse for it.");
}

}  // namespace
}  // namespace outfeed::watchdog
