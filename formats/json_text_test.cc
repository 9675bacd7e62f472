#include "formats/json_text.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "rapidjson/document.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

absl::StatusOr<std::string> Strict(std::string_view text) {
  return ReadJsonText(*InputFile::FromBytes("input", text), 1 << 20);
}

TEST(JsonTextTest, NumbersAreThoseThatStrtodReads) {
  std::seed_seq seed = {7};
  std::mt19937_64 random(seed);
  std::vector<std::string> texts = {"-0.0", "5e-324", "1e-400", "9007199254740993",
                                    "1.7976931348623157e308"};
  while (texts.size() < 2000) {
    const auto number = std::bit_cast<double>(random());
    if (std::abs(number) < 1e300)
      texts.push_back(absl::StrFormat("%.*e", static_cast<int>(texts.size() % 25), number));
  }
  ASSERT_OK_AND_ASSIGN(
      const rapidjson::Document list,
      ReadJson(*InputFile::FromBytes("input", "[" + absl::StrJoin(texts, ",") + "]"), 1 << 20));
  ASSERT_EQ(list.Size(), texts.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    ASSERT_EQ(std::bit_cast<uint64_t>(*NumberOf(list[i])),
              std::bit_cast<uint64_t>(std::strtod(texts[i].c_str(), nullptr)))
        << texts[i];
  }
}

TEST(JsonTextTest, StrictTextKeepsLinesAndDigits) {
  EXPECT_EQ(*Strict("// By hand.\n{\"a\": 18446744073709551615, /* b\n*/ \"c\": "
                    "[NaN,-inf,true,],\n} /* end */"),
            "\n{\"a\":18446744073709551615\n,\"c\":[\"NaN\",\"-inf\",true]\n}");
  EXPECT_EQ(*Strict("[1]\n[2]"), "[[1]\n,[2]]");
}

TEST(JsonTextTest, NestingIsBounded) {
  EXPECT_OK(Strict(std::string(64, '[') + std::string(64, ']')));
  EXPECT_THAT(Strict(std::string(65, '[') + std::string(65, ']')),
              FailsWith(absl::StatusCode::kInvalidArgument, "more than 64 deep"));
}

TEST(JsonTextTest, ABareWordIsNoKey) {
  EXPECT_THAT(Strict("{\n nan: 1}"),
              FailsWith(absl::StatusCode::kInvalidArgument, "input:2: the JSON is wrong"));
}

}  // namespace
}  // namespace outfeed
