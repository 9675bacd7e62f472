#include "server/base/work_pool.h"

#include <atomic>
#include <vector>

#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

TEST(WorkPoolTest, FullQueueRefusesAndAllThatWasTakenIsDone) {
  absl::Notification begun;
  absl::Notification release;
  int done = 0;
  WorkPool pool({"test", 1, /*max_queued_bytes=*/100});
  pool.Submit([&] {
    begun.Notify();
    release.WaitForNotification();
  });
  begun.WaitForNotification();
  EXPECT_OK(pool.TrySubmit(1000, [&] { ++done; }));
  EXPECT_TRUE(absl::IsResourceExhausted(pool.TrySubmit(1, [&] { ++done; })));
  EXPECT_TRUE(pool.has_backlog());
  release.Notify();
  pool.WaitUntilIdle();
  EXPECT_EQ(done, 1);
}

TEST(WorkPoolTest, ParallelForVisitsEachIndexOnceEvenFromThePoolsOnlyThread) {
  for (const int threads : {1, 4}) {
    std::vector<std::atomic<int>> visits(1000);
    WorkPool pool({"test", threads});
    pool.Submit([&] { pool.ParallelFor(visits.size(), [&](size_t i) { ++visits[i]; }); });
    pool.WaitUntilIdle();
    EXPECT_THAT(std::vector<int>(visits.begin(), visits.end()), testing::Each(1));
  }
}

}  // namespace
}  // namespace outfeed
