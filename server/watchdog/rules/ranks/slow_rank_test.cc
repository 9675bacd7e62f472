#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

v1::Alert AmongPaces(const Values& seconds, std::string_view replica = "is_joined: true") {
  std::vector<RankState> ranks;
  for (const double own : seconds) {
    ranks.push_back(RankWith(ranks.size(), absl::StrCat("timing {forward_seconds: ", own,
                                                        "} audits {replica {", replica, "}}")));
  }
  return AlertAmong("slow_rank", std::move(ranks));
}

TEST(SlowRankTest, SlowestIsComparedWithTheMedian) {
  EXPECT_EQ(
      AmongPaces({0.1, 0.11, 0.22, 0.12}).cause().summary(),
      "Rank 2 takes 2 times as long as the others for its part of a step, and they wait for it.");
  EXPECT_FALSE(AmongPaces({0.1, 0.14}).has_cause());
  EXPECT_FALSE(AmongPaces({0.001, 0.01}).has_cause());
  EXPECT_FALSE(AmongPaces({0.1, 0.5}, "").has_cause());
}

}  // namespace
}  // namespace outfeed::watchdog
