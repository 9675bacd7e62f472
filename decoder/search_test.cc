#include "decoder/search.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "decoder/alignment.h"
#include "decoder/reference.h"
#include "status/test_macros.h"

namespace outfeed::ctc {
namespace {

using ::testing::ElementsAre;

std::vector<Path> Decode(const Probs& probs, const std::unique_ptr<Search>& search,
                         int32_t count = 1) {
  Feed(probs, *search);
  return search->Finish(count);
}

Probs Slice(const Probs& probs, int32_t first, int32_t count) {
  const auto start = probs.values.begin() + first * probs.classes;
  return {probs.classes, {start, start + count * probs.classes}};
}

TEST(SearchTest, AWideBeamFindsAllThatEnumerationDoes) {
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Probs probs = Probs::Random(random, seed % 7, 1 + seed % 4, 2, seed % 3 == 0 ? 0.3 : 0);
    const auto blank = static_cast<int32_t>(random() % probs.classes);
    const std::map<Labels, Enumerated> expected = Enumerate(probs, blank);
    for (const auto& search : {NewBeamSearch(blank, 2000), NewTensorFlowSearch(blank, 2000)}) {
      const std::vector<Path> paths = Decode(probs, search, 2000);
      ASSERT_EQ(paths.size(), expected.size());
      EXPECT_TRUE(std::ranges::is_sorted(paths, std::greater(), &Path::log_prob));
      for (const Path& path : paths) {
        ASSERT_NEAR(path.log_prob, std::log(expected.at(path.labels).prob), 1e-9);
        // Zeros leave frames with only one class, whose probabilities tie for the peak.
        if (seed % 3 != 0) {
          ASSERT_EQ(path.spans, expected.at(path.labels).best_spans);
        }
      }
    }
  }
}

TEST(SearchTest, ANarrowBeamKeepsJustWhatTheTextbookSearchDoes) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    // The long ones outlast several sweeps.
    const int32_t frames = seed % 25 == 24 ? 900 : 25;
    const Probs probs = Probs::Random(random, frames, frames > 25 ? 3 : 2 + seed * 7 % 90,
                                      0.5 + seed % 4 * 1.5, seed % 5 == 0 ? 0.4 : 0);
    const auto blank = static_cast<int32_t>(random() % probs.classes);
    const int32_t width = 1 + seed % 13;
    const std::vector<Path> expected = PlainBeamSearch(probs, blank, width);
    const std::vector<Path> paths = Decode(probs, NewBeamSearch(blank, width), width);
    ASSERT_EQ(paths.size(), expected.size());
    for (size_t i = 0; i < paths.size(); ++i) {
      ASSERT_EQ(paths[i].labels, expected[i].labels);
      ASSERT_NEAR(paths[i].log_prob, expected[i].log_prob, 1e-7);
    }
  }
}

TEST(SearchTest, TensorFlowsRuleChangesTheResult) {
  const Probs probs = {3, {.5, .2, .3, .1, .5, .4, .8, .1, .1}};
  const Path standard = Decode(probs, NewBeamSearch(2, 2))[0];
  EXPECT_THAT(standard.labels, ElementsAre(0, 1, 0));
  EXPECT_NEAR(std::exp(standard.log_prob), 0.20, 1e-9);
  const Path tensorflow = Decode(probs, NewTensorFlowSearch(2, 2))[0];
  EXPECT_THAT(tensorflow.labels, ElementsAre(0, 0));
  EXPECT_NEAR(std::exp(tensorflow.log_prob), 0.16, 1e-9);
}

TEST(SearchTest, GreedyMergesRepeatsBeforeItDropsBlanks) {
  const Probs probs = {2, {.7, .3, .9, .1, .2, .8, .6, .4, .6, .4}};
  const Path path = Decode(probs, NewGreedySearch(1))[0];
  EXPECT_THAT(path.labels, ElementsAre(0, 0));
  EXPECT_THAT(path.spans, ElementsAre(TokenSpan{0, 2, 1, static_cast<float>(std::log(.9))},
                                      TokenSpan{3, 5, 3, static_cast<float>(std::log(.6))}));
  EXPECT_NEAR(std::exp(path.log_prob), .7 * .9 * .8 * .6 * .6, 1e-12);
}

TEST(SearchTest, StableLabelsBeginEveryLaterPath) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  const Probs probs = Probs::Random(random, 400, 5, 3);
  for (const auto& search : {NewGreedySearch(0), NewBeamSearch(0, 4), NewTensorFlowSearch(0, 4)}) {
    Labels stable;
    for (int32_t frame = 0; frame < probs.frames(); frame += 4) {
      for (const Path& path : Decode(Slice(probs, frame, 4), search, 4)) {
        ASSERT_EQ(std::ranges::mismatch(stable, path.labels).in1, stable.end());
      }
      stable = search->Partial()[0].labels;
      stable.resize(search->CountStableLabels());
    }
    EXPECT_FALSE(stable.empty());
  }
}

TEST(SearchTest, MemoryDoesNotGrowWithDeadPrefixes) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed)
  const std::unique_ptr<Search> search = NewBeamSearch(0, 64);
  const int64_t labels = std::ssize(Decode(Probs::Random(random, 20000, 8, 2), search)[0].labels);
  // With no sweeps there would be about 64 nodes of each kind for each label.
  EXPECT_LT(search->CountNodes(), 12 * labels);
}

TEST(PruningTest, UnlikelyClassesCountAsImpossibleButNeverTheBest) {
  const Probs probs = {4, {.05, .5, .35, .1}};
  EXPECT_EQ(Decode(probs, NewBeamSearch(0, 9, {.token_min_log_prob = std::log(.2)}), 9).size(), 2);
  const std::vector<Path> paths = Decode(probs, NewBeamSearch(0, 9, {.token_min_log_prob = 0}), 9);
  ASSERT_EQ(paths.size(), 1);
  EXPECT_THAT(paths[0].labels, ElementsAre(1));
}

TEST(PruningTest, PruningTokensIsAsIfTheyHadNoProbability) {
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Probs probs = Probs::Random(random, 40, 5, 3);
    const Path path = Decode(probs, NewBeamSearch(0, 5, {.token_min_log_prob = std::log(.1)}))[0];
    std::ranges::replace_if(probs.values, [](double prob) { return prob < .1; }, 0);
    const Path expected = PlainBeamSearch(probs, 0, 5)[0];
    EXPECT_EQ(path.labels, expected.labels);
    EXPECT_NEAR(path.log_prob, expected.log_prob, 1e-8);
  }
}

TEST(PruningTest, PrefixesFarBehindTheBestAreDropped) {
  const Probs probs = {4, {.05, .5, .35, .1}};
  EXPECT_EQ(Decode(probs, NewBeamSearch(0, 9, {.beam_threshold = std::log(6)}), 9).size(), 3);
  EXPECT_EQ(Decode(probs, NewBeamSearch(0, 9, {.beam_threshold = 0}), 9).size(), 1);
}

TEST(PruningTest, ASkippedFrameStillSeparatesRepeats) {
  const Probs probs = {2, {0, 1, .96, .04, 0, 1}};
  const auto paths = Decode(probs, NewBeamSearch(0, 9, {.blank_skip_log_prob = std::log(.95)}), 9);
  ASSERT_EQ(paths.size(), 1);
  EXPECT_THAT(paths[0].spans, ElementsAre(TokenSpan{0, 1, 0, 0}, TokenSpan{2, 3, 2, 0}));
  EXPECT_NEAR(std::exp(paths[0].log_prob), .96, 1e-12);
}

TEST(PruningTest, SettlingEndsAnOldDoubt) {
  Probs probs = {4, {0, .51, .49, 0}};
  for (int i = 0; i < 20; ++i) probs.values.insert(probs.values.end(), {0, 0, 0, 1, 1, 0, 0, 0});
  const std::unique_ptr<Search> exact = NewBeamSearch(0, 4);
  const std::unique_ptr<Search> settling = NewBeamSearch(0, 4, {.settle_frames = 10});
  EXPECT_EQ(Decode(probs, exact), Decode(probs, settling));
  EXPECT_EQ(exact->CountStableLabels(), 0);
  EXPECT_EQ(settling->CountStableLabels(), 21);
}

TEST(AlignmentTest, ScoresAndAlignmentsAgreeWithEnumeration) {
  for (int seed = 0; seed < 42; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Probs probs = Probs::Random(random, seed % 7, 2 + seed % 3, 2);
    const auto blank = static_cast<int32_t>(random() % probs.classes);
    for (const auto& [labels, expected] : Enumerate(probs, blank)) {
      ASSERT_NEAR(ScoreLabels(probs.View(), labels, blank).value(), std::log(expected.prob), 1e-9);
      ASSERT_OK_AND_ASSIGN(const Path path, AlignLabels(probs.View(), labels, blank));
      ASSERT_NEAR(path.log_prob, std::log(expected.best_prob), 1e-9);
      ASSERT_EQ(path.spans, expected.best_spans);
    }
  }
}

TEST(AlignmentTest, LabelsThatCannotFitScoreZeroAndDoNotAlign) {
  const Probs probs = {3, {.5, .5, 0, .5, .5, 0}};
  for (const Labels& labels : {Labels{1, 1}, Labels{1, 2, 1, 2}, Labels{2}}) {
    EXPECT_EQ(ScoreLabels(probs.View(), labels, 0).value(), kImpossible);
  }
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(AlignLabels(probs.View(), Labels{1, 1}, 0), FailsWith(kInvalid, "at least 3 frames"));
  EXPECT_THAT(AlignLabels(probs.View(), Labels{2}, 0), FailsWith(kInvalid, "probability of zero"));
}

TEST(AlignmentTest, RescoringRanksByTheExactSums) {
  int reordered = 0;
  for (int seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    const Probs probs = Probs::Random(random, 6, 3, 1);
    const std::map<Labels, Enumerated> expected = Enumerate(probs, 0);
    std::vector<Path> paths = Decode(probs, NewBeamSearch(0, 3), 3);
    const Labels first = paths[0].labels;
    ASSERT_OK(Rescore(probs.View(), 0, paths));
    reordered += paths[0].labels == first ? 0 : 1;
    EXPECT_TRUE(std::ranges::is_sorted(paths, std::greater(), &Path::log_prob));
    for (const Path& path : paths) {
      EXPECT_NEAR(path.score, std::log(expected.at(path.labels).prob), 1e-9);
    }
  }
  EXPECT_GT(reordered, 0);
}

}  // namespace
}  // namespace outfeed::ctc
