#include "server/runs/tally.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "outfeed/v1/batch.pb.h"
#include "outfeed/v1/run.pb.h"
#include "server/runs/records.pb.h"

namespace outfeed {
namespace {

// A kind that one of these lacks fails here, and not in a server.
TEST(TallyTest, EveryCountPassesThroughEveryMessageThatHoldsCounts) {
  v1::Tally tally;
  for (int field = 1; field <= v1::Tally::descriptor()->field_count(); ++field) {
    AddCount(field, 10 * field, tally);
  }
  v1::Dropped dropped;
  storage::GapRecord record;
  v1::Gap gap;
  v1::Tally back;
  AddCounts(tally, dropped);
  AddCounts(dropped, record);
  AddCounts(record, gap);
  AddCounts(gap, back);
  EXPECT_EQ(back.SerializeAsString(), tally.SerializeAsString());
  AddCounts(record, gap);
  EXPECT_THAT((std::vector{gap.points(), gap.tensors(), gap.evaluations()}),
              testing::ElementsAre(20, 40, 60));
}

TEST(TallyTest, MinusStopsAtZero) {
  v1::Tally whole;
  v1::Tally part;
  whole.set_points(5);
  part.set_points(2);
  part.set_tensors(9);
  EXPECT_EQ(Minus(whole, part).points(), 3);
  EXPECT_EQ(Minus(whole, part).tensors(), 0);
}

}  // namespace
}  // namespace outfeed
