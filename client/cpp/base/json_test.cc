#include "client/cpp/base/json.h"

#include <cstdint>
#include <limits>
#include <string>

#include "nlohmann/json.hpp"
#include "status/test_macros.h"

namespace outfeed {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(JsonTest, WritesEveryKindOfValue) {
  EXPECT_EQ(Json::Array({{},
                         true,
                         0.1F,
                         -0.0,
                         std::numeric_limits<uint64_t>::max(),
                         std::numeric_limits<double>::quiet_NaN(),
                         -std::numeric_limits<double>::infinity(),
                         "\"\\\n\xff"})
                .text(),
            R"([null, true, 0.1, -0.0, 18446744073709551615, "NaN", "-Infinity", )"
            R"("\"\\\u000a)"
            "\ufffd\"]");
}

TEST(JsonTest, ParsingKeepsOrderAndWholeNumbers) {
  constexpr std::string_view kText = R"({"z": 9007199254740993, "a": {"b": [1.5, "\u009b"]}})";
  EXPECT_EQ(Json::Object(*Json::ParseObject(kText)).text(), kText);
  constexpr std::string_view kEmpties =
      R"({"a": [], "b": [{}, [[], null], {"c": true, "d": -1}], "": {}})";
  EXPECT_EQ(Json::Object(*Json::ParseObject(kEmpties)).text(), kEmpties);
  EXPECT_THAT(Json::ParseObject(R"({"a": 1} 2)"), FailsWith(kInvalid, "not a JSON object"));
  EXPECT_THAT(Json::ParseObject("[1]"), FailsWith(kInvalid, "not a JSON object"));
}

TEST(JsonTest, ParsingKeepsFloatsAsTheServerWroteThem) {
  for (const double value :
       {0.0, -0.0, 1e-5, 1e-4, 3e-3, 0.1 + 0.2, 1e5, 1e14, 1e15, 5e-324, 1e308}) {
    const std::string text = "{\"a\": " + nlohmann::json(value).dump() + "}";
    EXPECT_EQ(Json::Object(*Json::ParseObject(text)).text(), text);
  }
}

TEST(JsonTest, NestingIsLimitedToAHundredLevels) {
  const auto nested = [](size_t arrays) {
    return Json::ParseObject("{\"a\":" + std::string(arrays, '[') + std::string(arrays, ']') + "}");
  };
  EXPECT_OK(nested(99));
  EXPECT_THAT(nested(100), FailsWith(kInvalid, "nested"));
  EXPECT_THAT(nested(100'000), FailsWith(kInvalid, "nested"));
}

}  // namespace
}  // namespace outfeed
