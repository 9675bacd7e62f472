#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(StalledRunTest, JobMustLogNothingForItsSecondsAndThreeTimesItsLongestPause) {
  const auto stalls = [](int unlogged, int longest_pause) {
    RankState rank = RankAt(0, 9, 0, unlogged);
    rank.progress.set_longest_pause_us(longest_pause * int64_t{1'000'000});
    return !RuleTester("stalled_run").Show({{rank}, kNow}).findings.empty();
  };
  EXPECT_FALSE(stalls(900, 0));
  EXPECT_TRUE(stalls(901, 0));
  EXPECT_FALSE(stalls(1200, 400));
  EXPECT_TRUE(stalls(1201, 400));
}

TEST(StalledRunTest, RankThatIsFurthestBehindIsBlamed) {
  RuleTester tester("stalled_run");
  tester.Show({{RankAt(0, 9, 0, 960), RankAt(1, 8, 0, 961)}, kNow});
  EXPECT_EQ(tester.First().message(),
            "The job is alive, but has logged nothing for 16 minutes after step 9; rank 1 is the "
            "furthest behind, at step 8.");
  EXPECT_TRUE(tester.findings[0].blames_rank);
}

TEST(StalledRunTest, JobWhoseRanksAllVanishIsReportedSoonAndBlamesNone) {
  RuleTester tester("stalled_run");
  tester.Show({{RankAt(0, 9, 61), RankAt(1, 9, 62)}, kNow});
  EXPECT_EQ(tester.First().message(),
            "Nothing has been heard from the job for 61 seconds after step 9, and it did not say "
            "that it had ended.");
  EXPECT_FALSE(tester.findings[0].blames_rank);
}

TEST(StalledRunTest, StallThatASilentOrFailedRankExplainsIsNotReported) {
  const RankState waiting = RankAt(0, 9, 0, 1000);
  const storage::Episode silence = OpenEpisode(silent_rank::kRule, 1);
  RuleTester tester("stalled_run");
  tester.Show({{waiting, RankAt(1, 9, 1000)}, kNow});
  tester.Show({{waiting, RankAt(1, 9, 1000, 0, v1::RUN_STATE_FAILED)}, kNow});
  tester.Show({.ranks = {waiting, RankAt(1, 9, 0, 1000)}, .now = kNow, .open = {&silence}});
  EXPECT_THAT(tester.Reports(), IsEmpty());

  tester.rules = RulesFrom(R"({"rule": "silent_rank", "action": "off"})");
  EXPECT_THAT(tester.Show({{waiting, RankAt(1, 9, 1000)}, kNow}).Reports(), ElementsAre("@9"));
}

TEST(StalledRunTest, EpisodeEndsWhenAnyRankLogs) {
  const storage::Episode episode = OpenEpisode(stalled_run::kRule, 1);
  RuleTester tester("stalled_run");
  tester.Show({.ranks = {RankAt(0, 9), RankAt(1, 9, 0, 1000)}, .now = kNow, .open = {&episode}});
  EXPECT_THAT(tester.Reports(), ElementsAre("@0 over"));
}

}  // namespace
}  // namespace outfeed::watchdog
