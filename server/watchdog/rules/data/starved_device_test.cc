#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(StarvedDeviceTest, MostRanksMustWaitForHalfOfEachStep) {
  constexpr char kStarved[] = "timing {data_seconds: 0.3 forward_seconds: 0.1}";
  constexpr char kFed[] = "timing {data_seconds: 0.05 forward_seconds: 0.1}";
  EXPECT_EQ(AlertAmong("starved_device", {RankWith(0, kStarved)}).cause().summary(),
            "The device is idle for 75% of each step, while the job waits for data.");
  EXPECT_FALSE(
      AlertAmong("starved_device", {RankWith(0, kStarved), RankWith(1, kFed)}).has_cause());
  EXPECT_FALSE(AlertAmong("starved_device",
                          {RankWith(0, "timing {data_seconds: 0.01 forward_seconds: 0.001}")})
                   .has_cause());
  EXPECT_FALSE(
      AlertAmong("starved_device", {RankWith(0, "timing {data_seconds: 3 is_agent: true}")})
          .has_cause());
}

TEST(StarvedDeviceTest, OnlyTheShareOfLooksThatFoundItWaitingForDataCounts) {
  RuleTester tester("starved_device");
  for (int step = 0; step < 30; ++step)
    tester.Report(step, step % 2 == 0 ? "of_step {data_seconds: 1}" : "of_step {data_seconds: 9}");
  tester.Report(30, "audit {waiting {looks: 40 for_data: 10}}").Send();
  storage::RankProgress progress;
  tester.checker.Publish(*tester.rules, progress);
  EXPECT_EQ(progress.timing().data_seconds(), 0.25);
}

}  // namespace
}  // namespace outfeed::watchdog
