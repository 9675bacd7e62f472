#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

RankState StillAt(uint32_t number, int line, std::string_view fields) {
  return RankWith(
      number,
      absl::StrCat(
          R"(opening {} standstill {step: 12 standstill {stack {own {file: "/job/train.py" text: "wait" line: )",
          line, "}} ", fields, "}}"));
}

constexpr char kInCollective[] = "seconds: 61 waits_for_ranks: true phase: PHASE_BACKWARD";

TEST(HungRankTest, RankThatWaitsForNoOtherIsNamed) {
  const v1::Alert alert =
      AlertAmong("hung_rank", {StillAt(0, 9, kInCollective), StillAt(1, 4, "seconds: 61")});
  EXPECT_EQ(alert.rank(), 1);
  EXPECT_EQ(alert.message(), "Rank 1 hangs after step 12, at train.py:4 (`wait`).");
  EXPECT_EQ(alert.cause().evidence(1),
            "Rank 0 waits for it in the backward pass after step 12, at train.py:9 (`wait`).");
}

TEST(HungRankTest, AmongCollectivesTheRarestIsNamed) {
  EXPECT_EQ(AlertAmong("hung_rank", {StillAt(0, 9, kInCollective), StillAt(1, 9, kInCollective),
                                     StillAt(2, 5, kInCollective)})
                .rank(),
            2);
  EXPECT_EQ(AlertAmong("hung_rank", {StillAt(0, 9, kInCollective), StillAt(1, 9, kInCollective)})
                .message(),
            "All ranks hang in the backward pass after step 12, at train.py:9 (`wait`). None "
            "stands out.");
}

TEST(HungRankTest, RankThatWorksOrHasAnExcuseIsWaitedFor) {
  const auto hangs = [](RankState other) {
    return AlertAmong("hung_rank", {StillAt(0, 9, kInCollective), std::move(other)}).has_cause();
  };
  EXPECT_FALSE(hangs(RankWith(1, "opening {}")));
  EXPECT_FALSE(hangs(StillAt(1, 4, "seconds: 59")));
  EXPECT_FALSE(hangs(StillAt(1, 4, "seconds: 100 usual_step_seconds: 40")));
  EXPECT_FALSE(hangs(StillAt(1, 4, "seconds: 599 is_excused: true")));
  EXPECT_TRUE(hangs(StillAt(1, 4, "seconds: 600 is_excused: true")));
}

TEST(HungRankTest, JobThatHasLeftItsLoopIsIdle) {
  EXPECT_FALSE(AlertAmong("hung_rank", {StillAt(0, 4, "seconds: 999")}).has_cause());
  EXPECT_TRUE(AlertAmong("hung_rank", {StillAt(0, 4, "seconds: 60 in_loop: true")}).has_cause());
}

}  // namespace
}  // namespace outfeed::watchdog
