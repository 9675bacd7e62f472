#include "decoder/language/language.h"

#include <cmath>
#include <fstream>
#include <map>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "decoder/language/arpa_file.h"
#include "decoder/language/hotwords.h"
#include "decoder/language/lexicon_file.h"
#include "decoder/language/text_scorer.h"
#include "decoder/reference.h"
#include "decoder/search.h"
#include "decoder/text/words.h"
#include "status/test_macros.h"

namespace outfeed::ctc {
namespace {

using ::testing::ElementsAre;
using Tokens = std::vector<std::string>;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr double kLn10 = std::numbers::ln10;

// "b a" is missing, though a 3-gram begins with it, and so is "ab a", though one ends with it.
constexpr std::string_view kArpa = R"(made by hand
\data\
ngram 1=7
ngram  2 = 4
ngram 3=3

\1-grams:
-99	<s>	-0.5
-1.1	</s>
-2.5	<unk>	-0.1
-0.7	a	-0.3
-0.9	b	0.4
-1.3	ab	-0.2
-1.9	bab

\2-grams:
-0.2	<s> a	-0.6
-0.4	a ab	-0.15
-0.3	ab </s>
-0.8 <unk> b

\3-grams:
-0.05	<s> a ab
-0.07	a ab a
-0.09	b a bab

\end\
)";

std::string Save(std::string_view content) {
  std::string path = testing::TempDir() + "file";
  std::ofstream(path) << content;
  return path;
}

NgramModel Ngrams() { return ReadArpaFile(Save(kArpa)).value(); }

double Log10(const NgramModel& model, std::string_view sentence) {
  NgramModel::Step total = {.context = model.start()};
  for (const std::string_view word : SplitWords(sentence)) {
    const NgramModel::Step step = model.Next(total.context, model.FindWord(word));
    total = {total.log_prob + step.log_prob, step.context};
  }
  return (total.log_prob + model.EndLogProb(total.context)) / kLn10;
}

TEST(NgramModelTest, BacksOffThroughWhatPruningLeftOut) {
  const NgramModel model = Ngrams();
  EXPECT_NEAR(Log10(model, "a ab"), -0.2 - 0.05 + (-0.15 - 0.3), 1e-6);
  EXPECT_NEAR(Log10(model, "a ab a ab"), -0.2 - 0.05 - 0.07 - 0.4 + (-0.15 - 0.3), 1e-6);
  EXPECT_NEAR(Log10(model, "b a bab"), (-0.5 - 0.9) + (0.4 - 0.7) - 0.09 - 1.1, 1e-6);
  EXPECT_NEAR(Log10(model, "zz b"), (-0.5 - 2.5) - 0.8 + (0.4 - 1.1), 1e-6);
}

TEST(ArpaFileTest, DamageIsNamedWithItsLine) {
  const auto read = [](std::string_view from, std::string_view to) {
    return ReadArpaFile(Save(absl::StrReplaceAll(kArpa, {{from, to}})));
  };
  EXPECT_THAT(read("-0.7\ta", "-0,7\ta"), FailsWith(kInvalid, "file:11: "));
  EXPECT_THAT(read("-0.7\ta", "0.7\ta"), FailsWith(kInvalid, "not the log10 of a probability"));
  EXPECT_THAT(read("-0.7\ta", "nan\ta"), FailsWith(kInvalid, "not the log10 of a probability"));
  EXPECT_THAT(read("<unk> b", "<unk> c"), FailsWith(kInvalid, "not among the 1-grams"));
  EXPECT_THAT(read("<unk> b", "a ab"), FailsWith(kInvalid, "listed twice"));
  EXPECT_THAT(read("<unk> b", "b"), FailsWith(kInvalid, "2 word(s)"));
  EXPECT_THAT(read("1=7", "1=8"), FailsWith(kInvalid, "promises 8 1-grams, but there are 7"));
  EXPECT_THAT(read("1=7", "1=99999999999"), FailsWith(kInvalid, "prune the model"));
  EXPECT_THAT(read("made by hand", "iARPA"), FailsWith(kInvalid, "compile-lm"));
  EXPECT_THAT(ReadArpaFile(Save("mmap lm \xff\xfe")), FailsWith(kInvalid, "KenLM binary"));
  for (size_t size = 0; size + 1 < kArpa.size(); ++size) {
    ASSERT_FALSE(ReadArpaFile(Save(kArpa.substr(0, size))).ok()) << size;
  }
}

TEST(LexiconFileTest, TakesTheFirstFieldOfEachLine) {
  EXPECT_THAT(ReadLexiconFile(Save("\nab\ta b |\n  b 17\r\nbab")).value(),
              ElementsAre("ab", "b", "bab"));
  EXPECT_THAT(ReadLexiconFile(Save(" \n")), FailsWith(kInvalid, "no words"));
}

TEST(LanguageTest, WordsTakeTheVocabularysCaseAndMustFitIt) {
  const Vocabulary capitals = Vocabulary::Create({"", "A", "B"}, 0).value();
  EXPECT_EQ(Language::Create({.lexicon = {"ab", "AB", "b", "c"}}, capitals)->lexicon_words(), 2);
  EXPECT_THAT(Language::Create({.ngrams = Ngrams()}, Vocabulary::Create({"", "1"}, 0).value()),
              FailsWith(kInvalid, "none of the language model's words"));
}

TextState StateOf(const TextScorer& scorer, const Labels& labels) {
  TextState state = scorer.Start();
  for (const int32_t label : labels) state = scorer.Extend(state, label);
  return state;
}

// A vocabulary style, a set of hotwords and a lexicon or none, all from the test's parameter.
class FusionTest : public testing::TestWithParam<int> {
 protected:
  static constexpr LanguageWeights kWeights = {0.7, 1.5, -2};

  // What the documentation says a text scores, worked out from the text alone.
  double PlainScore(const std::string& text) const {
    const std::vector<std::string_view> words = SplitWords(text);
    double score = kWeights.lm_weight * kLn10 * Log10(ngrams_, text);
    for (const std::string_view word : words) {
      const bool wanted = !hotwords_.empty() && (word == "a" || word == "b");
      if (has_lexicon_ && !wanted && word != "ab" && word != "a" && word != "aab") {
        return kImpossible;
      }
      score += kWeights.word_score;
      if (!wanted && ngrams_.FindWord(word) == NgramModel::kUnknown) {
        score += kWeights.unknown_word_score;
      }
    }
    const std::string spaced = " " + absl::StrJoin(words, " ") + " ";
    for (const Hotword& hotword : hotwords_) {
      for (size_t at = 0; (at = spaced.find(" " + hotword.text + " ", at)) != std::string::npos;
           ++at) {
        score += hotword.weight;
      }
    }
    return score;
  }

  static Vocabulary ChooseVocabulary() {
    const std::vector<Tokens> choices = {
        {"", "a", "b", "|"}, {"", "▁a", "b", "▁b▁a", "▁b"}, {"", "a", "##b", "b", "##ab"}};
    return Vocabulary::Create(choices[GetParam() % 3], 0).value();
  }

  static std::vector<Hotword> ChooseHotwords() {
    if (GetParam() / 3 % 2 == 0) return {};
    return {{"a b", 3}, {"b", 1}, {"a b a", 2}, {"ab", -1}};
  }

  static Language MakeLanguage(const Vocabulary& vocabulary, bool has_lexicon) {
    Language::Sources sources = {.ngrams = Ngrams()};
    if (has_lexicon) sources.lexicon = {"ab", "a", "aab"};
    return Language::Create(sources, vocabulary).value();
  }

  const Vocabulary vocabulary_ = ChooseVocabulary();
  const std::vector<Hotword> hotwords_ = ChooseHotwords();
  const bool has_lexicon_ = GetParam() >= 6;
  const NgramModel ngrams_ = Ngrams();
  const Language language_ = MakeLanguage(vocabulary_, has_lexicon_);
  const TextScorer scorer_{vocabulary_, &language_, kWeights,
                           Hotwords::Create(hotwords_, vocabulary_).value()};
};

TEST_P(FusionTest, AWideBeamScoresEveryTextAsDocumented) {
  std::mt19937 random(GetParam());
  const Probs probs = Probs::Random(random, 6, vocabulary_.size(), 1);
  std::map<Labels, double> expected;
  for (const auto& [labels, found] : Enumerate(probs, 0)) {
    const double score = std::log(found.prob) + PlainScore(vocabulary_.Text(labels));
    if (score > kImpossible) expected[labels] = score;
  }
  const std::unique_ptr<Search> search = NewBeamSearch(0, 5000, {}, &scorer_);
  Feed(probs, *search);
  const std::vector<Path> paths = search->Finish(5000);
  ASSERT_EQ(paths.size(), expected.size());
  for (const Path& path : paths) {
    ASSERT_NEAR(path.score, expected.at(path.labels), 1e-6) << vocabulary_.Text(path.labels);
  }
}

void CheckBounds(const TextScorer& scorer, int32_t classes, int seed) {
  std::mt19937 random(seed);
  for (int walk = 0; walk < 300; ++walk) {
    for (TextState state = scorer.Start(); state.score > kImpossible && random() % 20 != 0;) {
      const auto label = static_cast<int32_t>(1 + random() % (classes - 1));
      const TextState next = scorer.Extend(state, label);
      ASSERT_LE(next.score, scorer.Ceiling(state));
      ASSERT_LE(next.score, state.score + scorer.MaxGain(label));
      if (!scorer.hotwords().IsHot(label)) {
        ASSERT_LE(next.score, scorer.ColdCeiling(state));
      }
      state = next;
    }
  }
}

TEST_P(FusionTest, NoLabelPassesTheBounds) { CheckBounds(scorer_, vocabulary_.size(), GetParam()); }

TEST_P(FusionTest, ANarrowBeamKeepsJustWhatTheTextbookSearchDoes) {
  for (int seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    const Probs probs = Probs::Random(random, 30, vocabulary_.size(), 2);
    const std::unique_ptr<Search> search = NewBeamSearch(0, 2 + seed, {}, &scorer_);
    Feed(probs, *search);
    // With a lexicon the search may keep one prefix more, so that it always has a result.
    ASSERT_FALSE(search->Finish(1).empty());
    const auto pruned = NewBeamSearch(0, 1, {-0.1, 1, 0, 1, true}, &scorer_);
    Feed(probs, *pruned);
    ASSERT_FALSE(pruned->Finish(1).empty());
    if (has_lexicon_) continue;
    const Path expected = PlainBeamSearch(probs, 0, 2 + seed, [&](const Labels& labels) {
      return StateOf(scorer_, labels).score;
    })[0];
    ASSERT_EQ(search->Partial()[0].labels, expected.labels);
    ASSERT_NEAR(search->Partial()[0].score, expected.score, 1e-7);
  }
}

TEST_P(FusionTest, RecombiningEmptiesTheBeamOfOldDoubtsAndKeepsTheBest) {
  std::mt19937 random(GetParam());
  // Frames with no blank and certain blanks take turns, so that each prefix has one alignment.
  Probs probs = {vocabulary_.size()};
  for (int frame = 0; frame < 8; ++frame) {
    const Probs next = Probs::Random(random, 1, probs.classes, 1);
    probs.values.insert(probs.values.end(), next.values.begin(), next.values.end());
    probs.values.end()[-probs.classes] = 0;
    probs.values.push_back(1);
    probs.values.resize(probs.values.size() + probs.classes - 1);
  }
  const std::unique_ptr<Search> whole = NewBeamSearch(0, 70000, {}, &scorer_);
  const std::unique_ptr<Search> recombined = NewBeamSearch(0, 70000, {.recombine = true}, &scorer_);
  Feed(probs, *whole);
  Feed(probs, *recombined);
  EXPECT_EQ(recombined->Finish(1), whole->Finish(1));
  EXPECT_LT(recombined->Finish(100).size(), whole->Finish(100).size());
}

INSTANTIATE_TEST_SUITE_P(, FusionTest, testing::Range(0, 12));

double HotwordScore(const Tokens& tokens, const std::vector<Hotword>& hotwords,
                    const Labels& labels) {
  const Vocabulary vocabulary = Vocabulary::Create(tokens, 0).value();
  const TextScorer scorer(vocabulary, nullptr, {}, Hotwords::Create(hotwords, vocabulary).value());
  return scorer.End(StateOf(scorer, labels));
}

TEST(HotwordsTest, MatchWholeWordsOnlyWhereWordsAreSpaced) {
  EXPECT_EQ(HotwordScore({"", "a", "b", " "}, {{"ab", 2}}, {1, 1, 2, 3, 1, 2}), 2);
  EXPECT_EQ(HotwordScore({"", "a", "b"}, {{"ab", 2}, {"b", 1}}, {1, 1, 2, 1, 2, 1}), 6);
  EXPECT_EQ(HotwordScore({"", "▁", "北", "京", "在"}, {{"北京", 2}}, {1, 4, 2, 3, 4}), 2);
}

TEST(HotwordsTest, SettingHotLabelsApartChangesNoResult) {
  const std::vector<std::pair<Tokens, std::vector<Hotword>>> cases = {
      {{"", "▁a", "b", "▁c", "c", "bc", "▁ab", "▁x", "x", "bx", "▁bc", "</s>", "▁"},
       {{"ab", 4}, {"abc c", 6}, {"c", -1}}},
      {{"", "a", "b", "c", "xa", "bx", "x", "xx"}, {{"ab", 4}, {"bca", 3}}},
      {{"", "▁a", "北", "京", "▁北", "▁京", "在", "京在", "▁x", "b"},
       {{"北京", 4}, {"ab", 3}, {"京b", 2}}}};
  for (const auto& [tokens, hotwords] : cases) {
    const Vocabulary vocabulary = Vocabulary::Create(tokens, 0).value();
    const TextScorer scorer(vocabulary, nullptr, {},
                            Hotwords::Create(hotwords, vocabulary).value());
    EXPECT_LT(scorer.hotwords().hot_labels().size(), tokens.size() - 2);
    CheckBounds(scorer, vocabulary.size(), 0);
    for (int seed = 0; seed < 15; ++seed) {
      std::mt19937 random(seed);
      const Probs probs = Probs::Random(random, 20, vocabulary.size(), 3);
      const std::unique_ptr<Search> search = NewBeamSearch(0, 4, {}, &scorer);
      Feed(probs, *search);
      const auto bonus = [&](const Labels& labels) { return StateOf(scorer, labels).score; };
      ASSERT_NEAR(search->Partial()[0].score, PlainBeamSearch(probs, 0, 4, bonus)[0].score, 1e-7);
    }
  }
}

TEST(TextScorerTest, WithNoSpacesEachTokenIsAWordOfTheModel) {
  const Vocabulary vocabulary = Vocabulary::Create({"", "a", "b"}, 0).value();
  const Language language = Language::Create({.ngrams = Ngrams()}, vocabulary).value();
  const TextScorer scorer(vocabulary, &language, {.lm_weight = 1}, {});
  EXPECT_NEAR(scorer.End(StateOf(scorer, {1, 2, 1})), kLn10 * Log10(Ngrams(), "a b a"), 1e-9);
}

TEST(TextScorerTest, ALexiconAllowsASpaceOnlyAfterAWord) {
  const Vocabulary vocabulary = Vocabulary::Create({"", "a", " "}, 0).value();
  const Language language = Language::Create({.lexicon = {"a"}}, vocabulary).value();
  const TextScorer scorer(vocabulary, &language, {}, {});
  EXPECT_EQ(scorer.End(StateOf(scorer, {1, 2, 1, 2})), 0);
  EXPECT_EQ(scorer.End(StateOf(scorer, {2, 1})), kImpossible);
  EXPECT_EQ(scorer.End(StateOf(scorer, {1, 2, 2, 1})), kImpossible);
}

TEST(TextScorerTest, AModelWithoutUnkStillAdmitsAHotword) {
  const Vocabulary vocabulary = Vocabulary::Create({"", "a", "b", " "}, 0).value();
  const std::string path = Save("\\data\\\nngram 1=2\n\\1-grams:\n-1 a\n-3 b\n\\end\\\n");
  const Language language =
      Language::Create({.ngrams = ReadArpaFile(path).value()}, vocabulary).value();
  const TextScorer scorer(vocabulary, &language, {1, 0, -10},
                          Hotwords::Create(std::vector<Hotword>{{"ab", 5}}, vocabulary).value());
  EXPECT_NEAR(scorer.End(StateOf(scorer, {1, 2})), 5 - 3 * kLn10, 1e-5);
  EXPECT_NEAR(scorer.End(StateOf(scorer, {2, 1})), -10 - 100 * kLn10, 1e-4);
}

}  // namespace
}  // namespace outfeed::ctc
