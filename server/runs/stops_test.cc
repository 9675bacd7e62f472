#include "server/runs/stops.h"

#include "gtest/gtest.h"

namespace outfeed {
namespace {

v1::Stop StopOfRule(std::string_view rule, std::optional<uint32_t> rank) {
  v1::Stop stop;
  stop.set_reason("it went wrong");
  stop.set_rule(rule);
  if (rank.has_value()) stop.set_rank(*rank);
  return stop;
}

TEST(StopsTest, EachAttemptKeepsTheRuleAndRankOfItsFirstStop) {
  storage::RunRecord record;
  StopByRule("first", StopOfRule("divergence", 0), record);
  StopByRule("second", StopOfRule("stalled_run", std::nullopt), record);
  EXPECT_EQ(StopByRule("first", StopOfRule("plateau", 3), record).rule(), "divergence");

  EXPECT_EQ(StopFor(record, "first")->SerializeAsString(),
            StopOfRule("divergence", 0).SerializeAsString());
  EXPECT_EQ(StopFor(record, "second")->rule(), "stalled_run");
  EXPECT_FALSE(StopFor(record, "second")->has_rank());
  EXPECT_FALSE(StopFor(record, "third").has_value());
}

TEST(StopsTest, StopByHandComesBeforeThatOfARuleAndNamesNone) {
  storage::RunRecord record;
  StopByRule("attempt", StopOfRule("divergence", 2), record);
  StopByHand("attempt", "enough", record);
  EXPECT_EQ(StopFor(record, "attempt")->reason(), "enough");
  EXPECT_EQ(StopFor(record, "attempt")->rule(), "");
  EXPECT_EQ(RuleStopOf(record, "attempt")->rank(), 2);

  ClearStops("attempt", record);
  EXPECT_FALSE(StopFor(record, "attempt").has_value());
  EXPECT_EQ(record.stops_cleared(), 1);
}

}  // namespace
}  // namespace outfeed
