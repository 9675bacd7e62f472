#include "client/cli/output/text_chart.h"

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "formats/text/utf8.h"
#include "gmock/gmock.h"

namespace outfeed::cli {
namespace {

// A bucket for each value, from step 0.
v1::Chart ChartOf(const std::vector<double>& values) {
  v1::Chart chart;
  for (const double value : values) {
    chart.add_first_steps(chart.counts_size());
    chart.add_last_steps(chart.counts_size());
    chart.add_counts(1);
    chart.add_nan_counts(std::isnan(value) ? 1 : 0);
    chart.add_inf_counts(std::isinf(value) ? 1 : 0);
    chart.add_mins(value);
    chart.add_maxes(value);
    chart.add_means(value);
  }
  return chart;
}

TEST(TextChartTest, JoinsPointsAndLabelsBothAxes) {
  EXPECT_THAT(DrawChart(ChartOf({0, 2, 0}), {.width = 18, .height = 3}),
              testing::ElementsAre("          2 ┤  •",    //
                                   "          1 ┤ · ·",   //
                                   "          0 ┤•   •",  //
                                   "            └─────",  //
                                   "       step  0   2"));
}

TEST(TextChartTest, MarksOnTheAxisWhatCannotBeDrawn) {
  const v1::Chart chart =
      ChartOf({1, std::nan(""), std::numeric_limits<double>::infinity(), -1, 10});
  EXPECT_THAT(DrawChart(chart, {.width = 18, .height = 3, .log_scale = true}),
              testing::Contains("            └─N∞v─"));
}

TEST(TextChartTest, OneSpikeAmongThousandsReachesTheTop) {
  std::vector<double> values(3000, 1);
  values[1500] = 50;
  EXPECT_EQ(DrawChart(ChartOf(values), {.width = 18, .height = 4}).front(), "         50 ┤  │");
}

TEST(TextChartTest, KeepsItsWidthForTheLargestAndTheClosestValues) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  for (const v1::Chart& chart :
       {ChartOf({-kLargest, kLargest}), ChartOf({1, 1 + 1e-12}), ChartOf({7})}) {
    const std::vector<std::string> lines = DrawChart(chart, {.width = 40, .height = 5});
    ASSERT_EQ(lines.size(), 7);
    EXPECT_EQ(DisplayWidth(lines[5]), 40);
    for (const std::string& line : lines) EXPECT_LE(DisplayWidth(line), 40) << line;
  }
}

}  // namespace
}  // namespace outfeed::cli
