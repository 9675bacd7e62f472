#include "server/query/buckets.h"

#include <map>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace outfeed {
namespace {

TEST(BucketsTest, CoverTheStepsInOrderWithEqualWidthsAndUseMostOfWhatIsAllowed) {
  std::seed_seq seed = {1};
  std::mt19937 random(seed);
  for (int round = 0; round < 300; ++round) {
    const int64_t low = static_cast<int64_t>(random() % 4000) - 2000;
    const auto steps = static_cast<int64_t>(1 + random() % 3000);
    const uint32_t most = 8 + random() % 200;
    const Buckets buckets({low, low + steps - 1}, most);
    std::map<size_t, int> widths;
    for (int64_t step = low; step < low + steps; ++step) {
      ASSERT_GE(buckets.IndexOf(step), widths.empty() ? 0 : widths.rbegin()->first);
      ++widths[buckets.IndexOf(step)];
    }
    ASSERT_EQ(widths.size(), buckets.size());
    ASSERT_EQ(widths.rbegin()->first + 1, buckets.size());
    EXPECT_LE(buckets.size(), most);
    EXPECT_GE(buckets.size(), std::min<size_t>(steps, most / 2));
    for (size_t i = 2; i + 1 < buckets.size(); ++i) EXPECT_EQ(widths[i], widths[1]);
  }
}

TEST(BucketsTest, SpanEveryPossibleStep) {
  const Buckets buckets({Interval::kMin, Interval::kMax}, 4);
  EXPECT_EQ(buckets.IndexOf(Interval::kMin), 0);
  EXPECT_EQ(buckets.IndexOf(0), 2);
  EXPECT_EQ(buckets.IndexOf(Interval::kMax), 3);
}

}  // namespace
}  // namespace outfeed
