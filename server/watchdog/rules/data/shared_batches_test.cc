#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

RankState RankWithBatches(uint32_t number, int last_hash, std::string_view replica) {
  return RankWith(number, absl::StrCat("opening {hashes: [1, 2, 3, 4, 5, 6, 7, ", last_hash,
                                       "]} audits {replica {", replica, "}}"));
}

TEST(SharedBatchesTest, OnlyRanksThatShouldDifferAreCompared) {
  const auto kind = [](int last_hash, std::string_view first, std::string_view second) {
    return AlertAmong("shared_batches",
                      {RankWithBatches(0, 8, first), RankWithBatches(1, last_hash, second)})
        .cause()
        .kind();
  };
  EXPECT_EQ(kind(8, "is_joined: true data_group: 0", "is_joined: true data_group: 1"),
            "shared_batches");
  EXPECT_EQ(kind(9, "is_joined: true data_group: 0", "is_joined: true data_group: 1"), "");
  EXPECT_EQ(kind(8, "is_joined: true", "is_joined: true"), "");
  EXPECT_EQ(kind(8, "data_group: 0 sketch: 1", "data_group: 1 sketch: 1"), "shared_batches");
  EXPECT_EQ(kind(8, "data_group: 0 sketch: 1", "data_group: 1 sketch: 2"), "");
}

}  // namespace
}  // namespace outfeed::watchdog
