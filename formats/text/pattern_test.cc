#include "formats/text/pattern.h"

#include <fnmatch.h>

#include <random>
#include <string>

#include "gtest/gtest.h"

namespace outfeed {
namespace {

TEST(PatternTest, AgreesWithFnmatch) {
  std::seed_seq seed = {5};
  std::mt19937 random(seed);
  const auto draw = [&] {
    constexpr std::string_view kLetters = "aa**?/.\\\n(+$";
    std::string text(random() % 5, ' ');
    for (char& letter : text) letter = kLetters[random() % kLetters.size()];
    return text;
  };
  for (int i = 0; i < 500; ++i) {
    const std::string text = draw();
    const Pattern pattern(text);
    for (int k = 0; k < 30; ++k) {
      const std::string name = k == 0 ? text : draw();
      ASSERT_EQ(pattern.Matches(name), fnmatch(text.c_str(), name.c_str(), FNM_NOESCAPE) == 0)
          << text << " and " << name;
    }
  }
}

TEST(PatternTest, QuestionMarkIsOneWholeCharacter) {
  EXPECT_TRUE(Pattern("损?").Matches("损失"));
  EXPECT_FALSE(Pattern("??").Matches("é"));
  EXPECT_TRUE(Pattern(std::string(1024, '?')).Matches(std::string(1024, 'a')));
}

TEST(PatternTest, BracketsAreOrdinaryCharacters) {
  EXPECT_TRUE(Pattern("w[0]").Matches("w[0]"));
  EXPECT_FALSE(Pattern("w[0]").Matches("w0"));
}

TEST(PatternTest, ManyStarsDoNotBacktrack) {
  EXPECT_FALSE(Pattern("*a*a*a*a*a*a*a*a*b").Matches(std::string(1000, 'a')));
}

}  // namespace
}  // namespace outfeed
