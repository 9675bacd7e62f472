#include "server/base/periodic_task.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/testing/manual_clock.h"

namespace outfeed {
namespace {

TEST(PeriodicTaskTest, RunsOnceAnIntervalUntilItIsStopped) {
  ManualClock time;
  int runs = 0;
  PeriodicTask task;
  task.Start("test", time.clock(), absl::Minutes(10), [&] { ++runs; });
  for (int minute = 1; minute <= 35; ++minute) {
    time.Advance(absl::Minutes(1));
    EXPECT_EQ(runs, minute / 10);
  }
  task.Stop();
  task.Stop();
  EXPECT_EQ(runs, 3);
}

TEST(PeriodicTaskTest, TaskSetsItsOwnPace) {
  ManualClock time;
  int runs = 0;
  PeriodicTask task;
  task.Start("test", time.clock(), absl::ZeroDuration(),
             [&] { task.set_interval(absl::Hours(++runs)); });
  // At hours 0, 1, 3 and 6.
  for (int hour = 0; hour < 9; ++hour) time.Advance(absl::Hours(1));
  EXPECT_EQ(runs, 4);
}

TEST(PeriodicTaskTest, StopCutsAWaitShortAndTellsATaskUnderWay) {
  PeriodicTask waiting;
  waiting.Start("test", Clock(), absl::InfiniteDuration(), [] { ADD_FAILURE(); });

  absl::Notification begun;
  bool ended = false;
  PeriodicTask working;
  working.Start("test", Clock(), absl::ZeroDuration(), [&] {
    begun.Notify();
    while (!working.stopping()) std::this_thread::yield();
    ended = true;
  });
  begun.WaitForNotification();
  working.Stop();
  EXPECT_TRUE(ended);
}

}  // namespace
}  // namespace outfeed
