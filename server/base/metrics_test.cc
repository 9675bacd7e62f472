#include "server/base/metrics.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/base/exposition.h"

namespace outfeed::metrics {
namespace {

TEST(MetricsTest, HandlesOfOneNameShareASeriesAndAProbeIsReadOnlyWhileItLives) {
  Counter("test_things_total", "Things.", {{"size", "big"}}).Add(2);
  Counter("test_things_total", "Things.", {{"size", "big"}}).Add();
  int reads = 0;
  {
    const Probe probe("test_level", "Level.", [&] { return 7 + reads++; });
    EXPECT_THAT(Exposition(), testing::HasSubstr("\ntest_level 7\n"));
  }
  EXPECT_THAT(Exposition(), testing::HasSubstr("\ntest_things_total{size=\"big\"} 3\n"));
  EXPECT_EQ(reads, 1);
}

}  // namespace
}  // namespace outfeed::metrics
