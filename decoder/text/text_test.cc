#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "decoder/text/edit_distance.h"
#include "decoder/text/speller.h"
#include "decoder/text/vocabulary.h"
#include "decoder/text/vocabulary_file.h"
#include "status/test_macros.h"

namespace outfeed::ctc {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using Labels = std::vector<int32_t>;
using Tokens = std::vector<std::string>;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

Vocabulary Make(const Tokens& tokens) { return Vocabulary::Create(tokens, 0).value(); }

TEST(VocabularyTest, EachStyleIsRecognisedAndJoinsItsOwnWay) {
  EXPECT_EQ(Make({"-", " ", "a", "|"}).Text(Labels{2, 1, 1, 3, 1}), "a  | ");
  EXPECT_EQ(Make({"<pad>", "</s>", "|", "A"}).Text(Labels{2, 3, 2, 2, 3, 1, 2}), "A A");
  EXPECT_EQ(Make({"", "▁he", "llo", "▁"}).Text(Labels{1, 2, 3, 1}), "hello he");
  EXPECT_EQ(Make({"", "he", "##llo", "[UNK]", "[SEP]"}).Text(Labels{1, 2, 3, 4}), "hello [UNK]");
}

TEST(VocabularyTest, TheNameOfTheBlankSaysNothingOfTheStyle) {
  for (const char* blank : {"|", "▁", "##x", "a"}) {
    EXPECT_EQ(Make({blank, "a"}).style(), VocabularyStyle::kCharacters);
  }
  EXPECT_EQ(Make({" ", "a", "|"}).style(), VocabularyStyle::kDelimited);
}

TEST(VocabularyTest, ByteTokensMakeCharactersAndNeverBrokenText) {
  const Vocabulary vocabulary = Make({"", "▁a", "<0xC3>", "<0xA9>"});
  EXPECT_EQ(vocabulary.Text(Labels{1, 2, 3}), "aé");
  EXPECT_EQ(vocabulary.Text(Labels{1, 3, 2}), "a\uFFFD\uFFFD");
  EXPECT_EQ(vocabulary.StableText(Labels{1, 2}), "a");
  EXPECT_EQ(vocabulary.StableText(Labels{1, 2, 3}), "aé");
}

TEST(VocabularyTest, AWordSpansItsTokensAndIsAsSureAsTheWeakest) {
  const Path path = {
      .labels = {3, 1, 2, 3, 2},
      .spans = {{0, 1, 0, -9}, {2, 4, 2, -1}, {5, 6, 5, -2}, {6, 7, 6, -9}, {8, 9, 8, 0}}};
  EXPECT_THAT(Make({"", "a", "b", "|"}).Words(path),
              ElementsAre(FieldsAre("ab", 2, 6, std::exp(-2.0)), FieldsAre("b", 8, 9, 1)));
}

TEST(SpellerTest, UsesTheFewestTokensEvenWhereTheLongestFirstFails) {
  const Vocabulary vocabulary = Make({"", "<0x61>", "▁", "▁ab", "▁a", "bc", "a", "b"});
  EXPECT_THAT(Speller(vocabulary).Spell(" abc  ba").value(), ElementsAre(4, 5, 2, 7, 6));
  EXPECT_THAT(Speller(vocabulary).Spell("ab éa"), FailsWith(kInvalid, "no token fits at"));
}

TEST(SpellerTest, TakesTheVocabularysOnlyCase) {
  EXPECT_THAT(Speller(Make({"", "<unk>", "|", "A", "B"})).Spell("a b|A").value(),
              ElementsAre(3, 2, 4, 2, 3));
  EXPECT_THAT(Speller(Make({"", "a", "B"})).Spell("b"), FailsWith(kInvalid, "cannot spell"));
  EXPECT_THAT(Speller(Make({"", "he", "##llo"})).Spell("hello he").value(), ElementsAre(1, 2, 1));
}

absl::StatusOr<Tokens> ReadAs(const std::string& name, const std::string& content) {
  const std::string path = testing::TempDir() + name;
  std::ofstream(path) << content;
  return ReadVocabularyFile(path);
}

TEST(VocabularyTest, TextTakesTheCaseAndTheAccentsOfTheTokens) {
  const auto normal = [](std::vector<std::string> tokens, std::string_view text) {
    return Vocabulary::Create(std::move(tokens), 0, VocabularyStyle::kDetect)->Normalize(text);
  };
  EXPECT_EQ(normal({"_", "t", "e", "é"}, "ÉTE\u0301"), "été");
  EXPECT_EQ(normal({"_", "T", "E", "\u0301"}, "été"), "E\u0301TE\u0301");
  EXPECT_EQ(normal({"_", "д", "а"}, "Да"), "да");
  EXPECT_EQ(normal({"_", "t", "T", "é"}, "ÉTt"), "ÉTt");
  EXPECT_EQ(normal({"_", "t", "é"}, "ÉTÜ"), "étÜ");
}

TEST(VocabularyFileTest, ReadsEachForm) {
  for (const char* content :
       {R"({"b": 2, "[PAD]": 0, " ": 1})", R"({"eng": {"b": 2, "[PAD]": 0, " ": 1}})",
        R"(["[PAD]", " ", "b"])", "[PAD]\n \nb\n\n", "[PAD]\r\n<space>\r\nb", "b 2\n[PAD] 0\n  1\n",
        "[PAD]\t0\n<space>\t-1.5\nb\t-2\n"}) {
    ASSERT_OK_AND_ASSIGN(const Tokens tokens, ReadAs("tokens", content));
    EXPECT_THAT(tokens, ElementsAre("[PAD]", " ", "b")) << content;
  }
  EXPECT_THAT(ReadAs("tokens", "a\n \n  \n\n").value(), ElementsAre("a", " "));
  EXPECT_THAT(ReadAs("v.json", "// Saved by hand.\n[\"a\"]").value(), ElementsAre("a"));
  EXPECT_THAT(ReadAs("tokens", "{\n1\n2\n").value(), ElementsAre("{", "1", "2"));
}

TEST(VocabularyFileTest, TakesInTheAddedTokensBesideIt) {
  std::filesystem::create_directory(testing::TempDir() + "hub");
  std::ofstream(testing::TempDir() + "hub/added_tokens.json") << R"({"<s>": 2, "b": 1})";
  EXPECT_THAT(ReadAs("hub/vocab.json", R"({"a": 0, "b": 1})").value(),
              ElementsAre("a", "b", "<s>"));
}

TEST(VocabularyFileTest, RefusesWhatWouldShiftTheClasses) {
  EXPECT_THAT(ReadAs("v.json", R"({"a": 0, "b": 2})"), FailsWith(kInvalid, "no token has class 1"));
  EXPECT_THAT(ReadAs("v.json", R"({"a": 0, "b": 0})"), FailsWith(kInvalid, "have class 0"));
  EXPECT_THAT(ReadAs("v.json", R"({"a": 0, "b": )"),
              FailsWith(kInvalid, "v.json:1: the JSON ends too soon"));
  EXPECT_THAT(ReadAs("v.json", R"({"a": "x"})"), FailsWith(kInvalid, "not a whole number"));
  EXPECT_THAT(ReadAs("v.txt", "a 0\nb\nc 2\n"), FailsWith(kInvalid, "v.txt:2: other lines have"));
  EXPECT_THAT(ReadAs("v.txt", "a\n   \nb\n"), FailsWith(kInvalid, "v.txt:2: a line of several"));
  EXPECT_THAT(ReadAs("v.txt", "a\n\nb\n"), FailsWith(kInvalid, "v.txt:2: an empty line"));
  EXPECT_THAT(ReadAs("v.txt", "My tokens\na\nb\n"), FailsWith(kInvalid, "v.txt:1: a line of"));
  for (const std::string title : {"token", "Vocabulary", "vocab.txt", "Zeichen:"}) {
    EXPECT_THAT(ReadAs("v.txt", title + "\na\nb\n"), FailsWith(kInvalid, "v.txt:1: this word"));
  }
  for (const char* table : {"a,0\nb,1\n", "0;a\n1;b\n", "\"a\"\n\"b\"\n", "a,\nb,\n"}) {
    EXPECT_THAT(ReadAs("v.txt", table), FailsWith(kInvalid, "v.txt:1: the lines have a table's"));
  }
  EXPECT_THAT(ReadAs("v.txt", "\n"), FailsWith(kInvalid, "no tokens"));
}

TEST(EditDistanceTest, CountsCodePointsAndWords) {
  EXPECT_THAT(CountErrors(" naïve cat ", "naive cats", TextUnit::kCharacters), FieldsAre(2, 9));
  EXPECT_THAT(CountErrors("a  b c", "a c d e", TextUnit::kWords), FieldsAre(3, 3));
  EXPECT_THAT(CountErrors("", "a b", TextUnit::kWords), FieldsAre(2, 0));
}

TEST(EditDistanceTest, EditsComeInRuns) {
  EXPECT_THAT(
      AlignTexts("the cat sat on a mat", "the cat on a hat now", TextUnit::kWords),
      ElementsAre(Edit{EditKind::kMatch, "the cat", "the cat"},
                  Edit{EditKind::kDeletion, "sat", ""}, Edit{EditKind::kMatch, "on a", "on a"},
                  Edit{EditKind::kSubstitution, "mat", "hat"},
                  Edit{EditKind::kInsertion, "", "now"}));
}

int PlainDistance(std::string_view a, std::string_view b) {
  if (a.empty() || b.empty()) return a.size() + b.size();
  if (a[0] == b[0]) return PlainDistance(a.substr(1), b.substr(1));
  return 1 + std::min({PlainDistance(a.substr(1), b), PlainDistance(a, b.substr(1)),
                       PlainDistance(a.substr(1), b.substr(1))});
}

TEST(EditDistanceTest, EditsAreAShortestWayBetweenTheTexts) {
  for (int seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    std::string texts[2];
    for (std::string& text : texts) {
      for (size_t left = random() % 9; left > 0; --left) text += "abc"[random() % 3];
    }
    Edit joined;
    size_t cost = 0;
    for (const Edit& edit : AlignTexts(texts[0], texts[1], TextUnit::kCharacters)) {
      joined.reference += edit.reference;
      joined.hypothesis += edit.hypothesis;
      ASSERT_EQ(edit.kind == EditKind::kMatch, edit.reference == edit.hypothesis);
      if (edit.kind != EditKind::kMatch)
        cost += std::max(edit.reference.size(), edit.hypothesis.size());
    }
    ASSERT_EQ(joined.reference, texts[0]);
    ASSERT_EQ(joined.hypothesis, texts[1]);
    ASSERT_EQ(cost, PlainDistance(texts[0], texts[1]));
    ASSERT_EQ(cost, CountErrors(texts[0], texts[1], TextUnit::kCharacters).edits);
  }
}

}  // namespace
}  // namespace outfeed::ctc
