#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

// Empty if it says nothing.
std::string SilenceAmong(std::vector<RankState> ranks, absl::Time listening_since = {}) {
  RuleTester tester("silent_rank");
  tester.Show({std::move(ranks), kNow, listening_since});
  return tester.findings.empty() ? "" : tester.First().message();
}

TEST(SilentRankTest, RankMustBeUnheardForItsSecondsWhileAnotherLives) {
  EXPECT_EQ(SilenceAmong({RankAt(0, 9), RankAt(1, 9, 60)}), "");
  EXPECT_EQ(SilenceAmong({RankAt(0, 9, 50), RankAt(1, 9, 61)}), "");
  EXPECT_EQ(
      SilenceAmong({RankAt(0, 9), RankAt(1, 9, 61), RankAt(2, 9, 200)}),
      "Nothing has been heard from rank 1 for 61 seconds after step 9, nor from 1 other rank.");
}

TEST(SilentRankTest, RankThatLogsNothingWhileAnotherMovesOnIsLeftBehind) {
  EXPECT_EQ(SilenceAmong({RankAt(0, 12), RankAt(1, 9, 0, 61)}),
            "Nothing has been logged by rank 1 for 61 seconds after step 9, while rank 0 has "
            "reached step 12.");
  EXPECT_EQ(SilenceAmong({RankAt(0, 11), RankAt(1, 9, 0, 61)}), "");
  RankState pausing = RankAt(1, 9, 0, 61);
  pausing.progress.set_longest_pause_us(21'000'000);
  EXPECT_EQ(SilenceAmong({RankAt(0, 12), pausing}), "");
}

TEST(SilentRankTest, OutagesEndsStopsAndALaunchersKillsAreNoSilence) {
  EXPECT_EQ(SilenceAmong({RankAt(0, 9), RankAt(1, 9, 600)}, kNow - absl::Seconds(59)), "");
  EXPECT_EQ(SilenceAmong({RankAt(0, 9), RankAt(1, 9, 600, 0, v1::RUN_STATE_FINISHED)}), "");
  EXPECT_EQ(SilenceAmong({RankAt(0, 9, 0, 0, v1::RUN_STATE_STOPPED), RankAt(1, 9, 600)}), "");
  EXPECT_EQ(SilenceAmong(
                {RankAt(0, 9, 0, 0, v1::RUN_STATE_FAILED), RankAt(1, 9, 600), RankAt(2, 9, 600)}),
            "");
}

TEST(SilentRankTest, EpisodeEndsOnlyOnItsOwnRanksNewsFromAfterTheAlert) {
  const storage::Episode episode = OpenEpisode(silent_rank::kRule, 1);
  const auto reports = [&](int unlogged) {
    return RuleTester("silent_rank")
        .Show({.ranks = {RankAt(0, 9), RankAt(1, 9, 0, unlogged)}, .now = kNow, .open = {&episode}})
        .Reports();
  };
  EXPECT_THAT(reports(11), IsEmpty());
  EXPECT_THAT(reports(9), ElementsAre("@0 over"));
}

}  // namespace
}  // namespace outfeed::watchdog
