#include "server/watchdog/rules/wording.h"

#include <utility>

#include "gtest/gtest.h"

namespace outfeed::watchdog {
namespace {

TEST(WordingTest, NumbersAreBrief) {
  const std::pair<double, const char*> cases[] = {
      {0, "0"},          {0.012345, "0.0123"}, {41.04, "41"},      {-2047.6, "-2,048"},
      {61'234, "6.1e4"}, {1e-7, "1e-7"},       {3.4e38, "3.4e38"}, {-1e-300, "-1e-300"}};
  for (const auto& [number, text] : cases) EXPECT_EQ(Brief(number), text);
}

TEST(WordingTest, DurationsTakeTheLargestUnitOfWhichThereAreTwo) {
  EXPECT_EQ(Lasting(absl::Seconds(1)), "1 second");
  EXPECT_EQ(Lasting(absl::Seconds(119)), "119 seconds");
  EXPECT_EQ(Lasting(absl::Minutes(119)), "119 minutes");
  EXPECT_EQ(Lasting(absl::Hours(2000)), "2,000 hours");
}

TEST(WordingTest, NameWithControlCharactersIsQuoted) {
  EXPECT_EQ(Shown("train loss"), "train loss");
  EXPECT_EQ(Shown("a\nb"), R"("a\nb")");
}

}  // namespace
}  // namespace outfeed::watchdog
