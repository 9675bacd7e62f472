#include "server/series/evaluation/slot_shares.h"

#include "gtest/gtest.h"

namespace outfeed {
namespace {

const ShardId kShard = {"id", 0};
const absl::Time kStart = absl::UnixEpoch();

TEST(SlotSharesTest, AnotherServersSlotIsLeftWhileItsQueueMoves) {
  SlotShares shares;
  shares.NoteTaken(kShard, 1);
  EXPECT_TRUE(shares.IsOurs(kShard, 1, {1, 0}, kStart));
  for (uint64_t batch = 1; batch < 5; ++batch) {
    EXPECT_FALSE(shares.IsOurs(kShard, 2, {batch, 0}, kStart + batch * SlotShares::kPatience));
  }
}

TEST(SlotSharesTest, SlotWhoseQueueStandsStillBecomesOursForGood) {
  SlotShares shares;
  shares.NoteTaken(kShard, 1);
  EXPECT_FALSE(shares.IsOurs(kShard, 2, {1, 0}, kStart));
  EXPECT_FALSE(shares.IsOurs(kShard, 2, {1, 0}, kStart + SlotShares::kPatience / 2));
  EXPECT_TRUE(shares.IsOurs(kShard, 2, {1, 0}, kStart + SlotShares::kPatience));
  EXPECT_TRUE(shares.IsOurs(kShard, 2, {2, 0}, kStart + SlotShares::kPatience));
}

TEST(SlotSharesTest, AllIsOursInAShardThatWasTakenOver) {
  SlotShares shares;
  shares.NoteTaken(kShard, 1);
  shares.Forget(kShard);
  EXPECT_TRUE(shares.IsOurs(kShard, 2, {1, 0}, kStart));
}

}  // namespace
}  // namespace outfeed
