// How servers that share a store divide pending work. Each call of TakeOver stands for one round.

#include "server/series/shard_scheduler.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

const ShardId kShard = {"id", 7};

class SharedStore : public MemoryStore {
 public:
  bool shared() const override { return true; }

  int CountMarkers() {
    return std::ranges::count_if(
        contents(), [](const auto& entry) { return entry.first.second.starts_with("pwork/"); });
  }
};

// It has no thread, so it holds on to whatever work it gets.
std::unique_ptr<ShardScheduler> Idler(Store& store) {
  return std::make_unique<ShardScheduler>(store, "work", /*threads=*/0, nullptr);
}

class TakeoverTest : public testing::Test {
 protected:
  void PassRounds(int rounds) {
    for (int round = 0; round < rounds; ++round) ASSERT_OK(survivor_.TakeOver());
  }

  // Returns once the survivor has done all that it took.
  void Finish() { survivor_.Drain(absl::Minutes(1)); }

  SharedStore store_;
  std::atomic<int> visits_ = 0;
  ShardScheduler survivor_{store_, "work", 1, [this](const ShardId& shard) {
                             EXPECT_TRUE(shard == kShard);
                             ++visits_;
                             return absl::InfiniteDuration();
                           }};
};

TEST_F(TakeoverTest, WorkOfALivingServerIsLeftAlone) {
  const auto other = Idler(store_);
  ASSERT_OK(other->Hold(kShard));
  for (int round = 0; round < 3 * WorkClaim::kRoundsToLapse; ++round) {
    ASSERT_OK(other->TakeOver());
    PassRounds(1);
  }
  Finish();
  EXPECT_EQ(visits_, 0);
  EXPECT_EQ(store_.CountMarkers(), 1);
}

TEST_F(TakeoverTest, WorkOfASilentServerIsDoneOnceItsClaimLapses) {
  const auto silent = Idler(store_);
  ASSERT_OK(silent->Hold(kShard));
  PassRounds(WorkClaim::kRoundsToLapse);
  Finish();
  EXPECT_EQ(visits_, 0);
  PassRounds(1);
  Finish();
  EXPECT_GT(visits_, 0);
  while (store_.CountMarkers() > 0) std::this_thread::yield();
}

TEST_F(TakeoverTest, WorkOfAServerThatShutDownIsTakenAtOnce) {
  ASSERT_OK(Idler(store_)->Hold(kShard));
  PassRounds(1);
  Finish();
  EXPECT_GT(visits_, 0);
}

TEST_F(TakeoverTest, MarkerOutlivesTheServerThatTookItOver) {
  ASSERT_OK(Idler(store_)->Hold(kShard));
  ASSERT_OK(Idler(store_)->TakeOver());
  EXPECT_EQ(store_.CountMarkers(), 1);
  PassRounds(1);
  Finish();
  EXPECT_GT(visits_, 0);
}

TEST_F(TakeoverTest, ServerWronglyTakenForGoneMarksItsWorkAgain) {
  const auto paused = Idler(store_);
  ASSERT_OK_AND_ASSIGN(const ShardScheduler::Lease lease, paused->Hold(kShard));
  PassRounds(WorkClaim::kRoundsToLapse + 1);
  Finish();
  while (store_.CountMarkers() > 0) std::this_thread::yield();
  ASSERT_OK(paused->TakeOver());
  PassRounds(1);
  Finish();
  EXPECT_EQ(store_.CountMarkers(), 1);
}

TEST(WorkClaimTest, ServerThatStartsAtAnyStepOfARoundKeepsItsMarker) {
  for (int start_at = 0, steps = 1; start_at < steps; ++start_at) {
    SharedStore store;
    WorkClaim onlooker(store, "work");
    const auto newcomer = Idler(store);
    bool inside = false;
    steps = 0;
    store.before_step = [&] {
      if (inside || steps++ != start_at) return absl::OkStatus();
      inside = true;
      return newcomer->Hold(kShard).status();
    };
    ASSERT_OK_AND_ASSIGN(const auto unclaimed, onlooker.FindUnclaimed(10));
    store.before_step = nullptr;
    EXPECT_TRUE(unclaimed.empty());
    EXPECT_EQ(store.CountMarkers(), 1);
    steps = std::max(steps, 2);
  }
}

}  // namespace
}  // namespace outfeed
