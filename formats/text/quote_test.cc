#include "formats/text/quote.h"

#include <string>

#include "gtest/gtest.h"

namespace outfeed {
namespace {

TEST(QuoteTest, EscapesWhatATerminalWouldActOn) {
  constexpr std::string_view kText = "\"\\\n\x1b[2J\xff\u009b损失";
  EXPECT_EQ(Printable(kText), R"("\\n\x1b[2J\xff\u009b损失)");
  EXPECT_EQ(Printable(kText, Escapes::kLog), R"("\\x0a\x1b[2J\xff\u009b损失)");
  EXPECT_EQ(Printable(kText, Escapes::kJson), R"(\"\\\u000a\u001b[2J\\xff\u009b损失)");
  EXPECT_EQ(Quoted(kText), R"("\"\\\n\x1b[2J\xff\u009b损失")");
}

TEST(QuoteTest, CutsLongTextBetweenCharacters) {
  const std::string start(199, 'x');
  EXPECT_EQ(Quoted(start + "x"), "\"" + start + "x\"");
  EXPECT_EQ(Quoted(start + "é"), "\"" + start + "...\"");
}

}  // namespace
}  // namespace outfeed
