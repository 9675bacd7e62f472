#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

// Rank 1's weights are `start` apart from rank 0's at first, and `later` in three more audits,
// which have these fields too.
std::string DriftOf(double start, double later, std::string_view own, std::string_view other,
                    std::string_view replica = "is_joined: true") {
  std::vector<RankState> ranks;
  for (const uint32_t rank : {0, 1}) {
    std::string audits;
    for (const int index : {0, 10, 20, 30}) {
      absl::StrAppend(&audits, "audits {index: ", index, " ", rank == 0 ? own : other, " replica {",
                      replica, " sketch: [3, ", 4 + rank * (index == 0 ? start : later), "]}}");
    }
    ranks.push_back(RankWith(rank, audits));
  }
  return AlertAmong("replica_drift", std::move(ranks)).cause().kind();
}

TEST(ReplicaDriftTest, FirstThingThatDiffersIsTheCause) {
  EXPECT_EQ(DriftOf(0, 1, "backward_norm: 1 update_norm: 1", "backward_norm: 2 update_norm: 2"),
            "unsynced_gradients");
  EXPECT_EQ(DriftOf(0, 1, "backward_norm: 2 update_norm: 1", "backward_norm: 2 update_norm: 2"),
            "uneven_gradients");
  EXPECT_EQ(DriftOf(0, 1, "learning_rate: 1", "learning_rate: 2"), "uneven_learning_rate");
  EXPECT_EQ(DriftOf(1, 1, "", ""), "started_apart");
  EXPECT_EQ(DriftOf(0, 1, "", ""), "replicas_apart");
  EXPECT_EQ(DriftOf(0, 1e-5, "", ""), "");
}

TEST(ReplicaDriftTest, WithoutAWrapperOnlyRanksThatBeganAlikeAreCopies) {
  EXPECT_EQ(DriftOf(0, 1, "update_norm: 1", "update_norm: 2", ""), "unsynced_gradients");
  EXPECT_EQ(DriftOf(1, 1, "update_norm: 1", "update_norm: 2", ""), "");
  EXPECT_EQ(DriftOf(0, 1, "", "", "communicates_in_forward: true"), "");
}

}  // namespace
}  // namespace outfeed::watchdog
