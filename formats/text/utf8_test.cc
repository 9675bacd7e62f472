#include "formats/text/utf8.h"

#include <cstdint>
#include <random>
#include <string>

#include "formats/text/quote.h"
#include "gtest/gtest.h"

namespace outfeed {
namespace {

// IsUtf8 is protobuf's answer, and ConsumeCharacter is utf8proc's.
TEST(Utf8Test, DecodingAndValidationAgreeAtEveryEdge) {
  constexpr uint8_t kEdges[] = {0x00, 0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0,
                                0xc1, 0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff};
  std::seed_seq seed = {3};
  std::mt19937 random(seed);
  for (int i = 0; i < 20'000; ++i) {
    std::string text(1 + random() % 5, '\0');
    for (char& byte : text) byte = static_cast<char>(kEdges[random() % std::size(kEdges)]);
    std::string replaced;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view bytes = FirstCharacter(rest);
      replaced += ConsumeCharacter(rest) ? bytes : "\ufffd";
    }
    ASSERT_EQ(ToUtf8(text), replaced) << Printable(text);
    ASSERT_EQ(IsUtf8(text), replaced == text) << Printable(text);
    ASSERT_TRUE(IsUtf8(ToUtf8(text, 4) + Quoted(text))) << Printable(text);
  }
}

TEST(Utf8Test, TruncatingNeverSplitsACharacter) {
  EXPECT_EQ(Truncated("aé", 2), "a");
  EXPECT_EQ(Truncated("aéb", 3), "aé");
  EXPECT_EQ(Truncated("😀", 3), "");
  EXPECT_EQ(ToUtf8("损失", 5), "损");
  EXPECT_EQ(ToUtf8("a\xff", 3), "a");
}

TEST(Utf8Test, WideCharactersTakeTwoColumnsAndCombiningOnesNone) {
  EXPECT_EQ(DisplayWidth("loss"), 4);
  EXPECT_EQ(DisplayWidth("损失😀"), 6);
  EXPECT_EQ(DisplayWidth("e\u0301"), 1);
}

}  // namespace
}  // namespace outfeed
