#include "client/cli/output/table.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "client/cli/output/flat_config.h"
#include "client/cli/output/progress.h"
#include "gmock/gmock.h"

namespace outfeed::cli {
namespace {

// Flushes after each page of rows.
std::string Printed(Table::Format format,
                    const std::vector<std::vector<std::vector<Cell>>>& pages) {
  Table table({{"name", "Name"}, {"id", ""}, {"", "Value"}}, format);
  testing::internal::CaptureStdout();
  for (const auto& page : pages) {
    for (const std::vector<Cell>& row : page) table.Add(row);
    table.Flush();
  }
  table.Finish();
  return testing::internal::GetCapturedStdout();
}

TEST(TableTest, AlignsTextLeftAndNumbersRightByTheirWidthOnScreen) {
  EXPECT_EQ(Printed(Table::Format::kText,
                    {{{"损失", 1, 0.5}, {"e\u0301", 2, Cell()}, {"\x1b[2J", 3, -12}}}),
            "Name     Value\n"
            "损失       0.5\n"
            "e\u0301            -\n"
            "\\x1b[2J    -12\n");
}

TEST(TableTest, ALaterPageHasNoHeadingsAndKeepsTheColumns) {
  EXPECT_EQ(Printed(Table::Format::kText, {{{"a long one", 1, 1}}, {{"b", 2, 2}}}),
            "Name        Value\n"
            "a long one      1\n"
            "b               2\n");
}

TEST(TableTest, JsonIsOneArrayOrOneObjectALineAcrossPages) {
  const std::vector<std::vector<std::vector<Cell>>> pages = {{{"a", 1, 0}}, {}, {{"b", Cell(), 0}}};
  EXPECT_EQ(Printed(Table::Format::kJson, pages),
            "[\n  {\"name\": \"a\", \"id\": 1},\n  {\"name\": \"b\", \"id\": null}\n]\n");
  EXPECT_EQ(Printed(Table::Format::kJsonLines, pages),
            "{\"name\": \"a\", \"id\": 1}\n{\"name\": \"b\", \"id\": null}\n");
  EXPECT_EQ(Printed(Table::Format::kJson, {}), "[]\n");
}

TEST(CellTest, JsonLosesNoDigitThatPeopleAreSpared) {
  EXPECT_EQ(Cell(1.0 / 3).ToText(), "0.333333");
  EXPECT_EQ(Cell(1.0 / 3).ToJson().text(), "0.3333333333333333");
  EXPECT_EQ(Cell((int64_t{1} << 53) - 1).ToJson().text(), "9007199254740991");
  EXPECT_EQ(Cell(std::numeric_limits<int64_t>::min()).ToJson().text(), "\"-9223372036854775808\"");
  EXPECT_EQ(Cell(-std::nan("")).ToText(), "nan");
  EXPECT_EQ(Cell::Time(1'769'860'800'250, true).ToText(), "2026-01-31 12:00:00.250");
}

TEST(FlatConfigTest, NestedObjectsGetDottedPathsAndAllElseStaysWhole) {
  std::vector<std::string> lines;
  for (const auto& [key, value] :
       FlatConfig(R"({"z": {"b": {"c": 1}, "none": {}}, "a": [{"d": 2}]})")) {
    lines.push_back(key + "=" + value.text());
  }
  EXPECT_THAT(lines, testing::ElementsAre("z.b.c=1", "z.none={}", R"(a=[{"d": 2}])"));
}

TEST(CountedTest, GroupsThousandsAndAgreesInNumber) {
  EXPECT_EQ(Counted(1, "point"), "1 point");
  EXPECT_EQ(Counted(999, "series", "series"), "999 series");
  EXPECT_EQ(Counted(1'234'567, "point"), "1,234,567 points");
}

}  // namespace
}  // namespace outfeed::cli
