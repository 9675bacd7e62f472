#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(EqualShardsTest, ReplicasOfOneShardMayBeEqual) {
  const auto kind = [](std::string_view second) {
    return AlertAmong(
               "equal_shards",
               {RankWith(0, "audits {replica {is_joined: true shards: 7}}"),
                RankWith(1, absl::StrCat("audits {replica {is_joined: true ", second, "}}"))})
        .cause()
        .kind();
  };
  EXPECT_EQ(kind("shards: 7 shard_group: 1"), "equal_shards");
  EXPECT_EQ(kind("shards: 7 shard_group: 0"), "");
  EXPECT_EQ(kind("shards: 8 shard_group: 1"), "");
}

}  // namespace
}  // namespace outfeed::watchdog
