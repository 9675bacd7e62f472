#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(CrashTest, StackIsThatOfTheRankThatFailedFirst) {
  const auto second =
      FromText<storage::Note>(R"(attempt_id: "a" rank: 0 crash {own {file: "a.py" line: 1}})");
  const auto first =
      FromText<storage::Note>(R"(attempt_id: "a" rank: 1 crash {own {file: "a.py" line: 2}})");
  const auto attempt = FromText<v1::Attempt>(
      R"(id: "a" world_size: 2 failed_rank: 1 failure: "KeyError: 3\nMore.")");
  RuleTester tester("crash");
  EXPECT_THAT(tester.Show({.now = kNow, .attempt = attempt}).Causes(), IsEmpty());
  tester.Show({.now = kNow, .attempt = attempt, .notes = {&second, &first}});
  EXPECT_EQ(tester.First().message(), "Rank 1 failed first: KeyError: 3");
  EXPECT_EQ(tester.First().cause().source().line(), 2);
}

}  // namespace
}  // namespace outfeed::watchdog
