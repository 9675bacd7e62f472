#include <random>
#include <string>
#include <thread>
#include <vector>

#include "decoder/reference.h"
#include "decoder/service/decode_service.h"
#include "decoder/service/decode_session.h"
#include "decoder/service/evaluation.h"
#include "google/protobuf/text_format.h"
#include "status/test_macros.h"

namespace outfeed::ctc {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(text, &message)) << text;
  return message;
}

// Blank last. The frames say "a", with a doubt in the second.
constexpr char kSmall[] = R"(
  emissions { shape: [2, 3] values: [1, 0, 0,  0, 0.4, 0.6] }
  format { kind: EMISSION_KIND_PROBS blank: -1 })";

DecodeService WithModel(const std::string& config) {
  return DecodeService::Load(std::vector{Parse<v1::ModelConfig>(config)}, ".").value();
}

absl::StatusOr<v1::DecodeResponse> Decode(const std::string& text,
                                          const DecodeService& service = {}) {
  v1::DecodeResponse response;
  OUTFEED_RETURN_IF_ERROR(service.Decode(Parse<v1::DecodeRequest>(text), response));
  return response;
}

TEST(DecodeServiceTest, RefusesEachBadSettingByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"format { kind: EMISSION_KIND_UNSPECIFIED }", "kind of the emissions is not given"},
      {"format { blank: 3 }", "blank is 3, but the emissions have 3 classes"},
      {"format { blank: -4 }", "blank is -4"},
      {"format { vocabulary { tokens: 'a' } }", "has 1 tokens"},
      {"format { blank: 0 vocabulary { tokens: ['a', 'b'] } }", "any text for the blank"},
      {"emissions { shape: 1 }", "must be [frames, classes]"},
      {"emissions { values: 1 }", "emissions: "},
      {"options { beam_width: 0 }", "beam_width is 0"},
      {"options { beam_width: 10001 }", "the limit is 10000"},
      {"options { top_paths: -1 }", "top_paths is -1"},
      {"options { method: 9 }", "method is unknown"},
      {"options { pruning { token_min_log_prob: 5 } }", "zero or less"},
      {"options { pruning { beam_threshold: nan } }", "beam_threshold is nan"},
      {"options { pruning { blank_skip_prob: 0 } }", "above 0"},
      {"options { pruning { settle_frames: 0 } }", "settle_frames"},
      {"options { weights { lm_weight: 1 } }", "need a language model"},
      {"options { hotwords { key: 'a' value: 1 } }", "need a vocabulary"},
      {"options { hotwords { key: 'a' value: 1 } method: DECODE_METHOD_GREEDY }",
       "method=\"beam\""},
      {"options { hotwords { key: 'x' } } format { vocabulary { tokens: ['a', 'b'] } }",
       "could never be decoded"},
      {"options { hotwords { key: 'a' value: inf } } format { vocabulary { tokens: ['a', 'b'] } }",
       "weight of hotword"},
  };
  EXPECT_OK(Decode(kSmall));
  for (const auto& [change, message] : cases) {
    EXPECT_THAT(Decode(kSmall + change), FailsWith(kInvalid, message)) << change;
  }
}

TEST(DecodeServiceTest, NoFramesGiveTheEmptyPath) {
  const auto response =
      Decode("emissions { shape: [0, 3] } format { kind: EMISSION_KIND_LOGITS blank: 0 }");
  ASSERT_OK(response);
  ASSERT_EQ(response->hypotheses_size(), 1);
  EXPECT_EQ(response->hypotheses(0).ByteSizeLong(), 0);
}

TEST(DecodeServiceTest, AModelsLastBlankNeedsNoToken) {
  const std::string request =
      "emissions { shape: [1, 3] values: [0, 1, 0] } format { model: 'm' } ";
  for (const std::string tokens : {"['a', 'b']", "['a', 'b', '|']"}) {
    const DecodeService service =
        WithModel("name: 'm' kind: EMISSION_KIND_PROBS blank: -1 vocabulary: " + tokens);
    EXPECT_EQ(Decode(request, service).value().hypotheses(0).text(), "b");
    EXPECT_OK(Decode(request + "format { blank: 2 }", service));
    EXPECT_THAT(Decode(request + "format { blank: 0 }", service), FailsWith(kInvalid, "is -1"));
    EXPECT_THAT(Decode(request + "format { model: 'n' }", service),
                FailsWith(absl::StatusCode::kNotFound, "config has \"m\""));
  }
}

TEST(DecodeServiceTest, ABadConfigNamesItsModel) {
  const auto load = [](const std::string& config, size_t copies = 1) {
    return DecodeService::Load(std::vector(copies, Parse<v1::ModelConfig>(config)), "folder");
  };
  EXPECT_THAT(load("name: 'm'", 2), FailsWith(kInvalid, "model \"m\": two models"));
  EXPECT_THAT(load("name: 'm' lexicon_file: 'x'"), FailsWith(kInvalid, "needs a vocabulary"));
  EXPECT_THAT(load("name: 'm' vocabulary: 'a' blank: 2"), FailsWith(kInvalid, "blank is 2"));
  EXPECT_THAT(load("name: 'm' vocabulary_file: 'x'").status().message(),
              testing::HasSubstr("folder/x"));
}

v1::Tensor TensorOf(const Probs& probs, int first, int count) {
  v1::Tensor tensor;
  tensor.add_shape(count);
  tensor.add_shape(probs.classes);
  const auto start = probs.values.begin() + first * probs.classes;
  tensor.mutable_values()->Add(start, start + count * probs.classes);
  return tensor;
}

TEST(DecodeServiceTest, WorkStopsAtTheFrameWhereItIsCancelled) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  auto request = Parse<v1::DecodeRequest>(kSmall);
  *request.mutable_emissions() = TensorOf(Probs::Random(random, 100, 3, 1), 0, 100);
  int asked = 0;
  v1::DecodeResponse response;
  EXPECT_THAT(
      DecodeService().Decode(request, response, {.cancelled = [&] { return ++asked == 7; }}),
      FailsWith(absl::StatusCode::kCancelled, "cancelled"));
  EXPECT_EQ(asked, 7);
}

TEST(DecodeSessionTest, AnySplitOfTheFramesGivesTheOneShotResult) {
  for (int seed = 0; seed < 9; ++seed) {
    std::mt19937 random(seed);
    const Probs probs = Probs::Random(random, 500, 4, 2);
    auto request = Parse<v1::DecodeRequest>(
        "format { kind: EMISSION_KIND_PROBS blank: 0 vocabulary { tokens: ['', 'a', 'b', '|'] } }"
        "options { top_paths: 3 method: " +
        std::to_string(1 + seed % 3) +
        (seed == 3 ? " hotwords { key: 'ab a' value: 2 } pruning { settle_frames: 20 } }" : "}"));
    *request.mutable_emissions() = TensorOf(probs, 0, 500);
    v1::DecodeResponse expected;
    ASSERT_OK(DecodeService().Decode(request, expected));

    DecodeSession session((DecodeService()));
    v1::DecodeStreamRequest piece;
    *piece.mutable_format() = request.format();
    *piece.mutable_options() = request.options();
    for (int frame = 0, count = 0; frame < 500; frame += count, piece.Clear()) {
      count = std::min<int>(random() % 40, 500 - frame);
      *piece.mutable_emissions() = TensorOf(probs, frame, count);
      ASSERT_OK(session.Push(piece));
      ASSERT_TRUE(expected.hypotheses(0).text().starts_with(session.Partial().stable_text()));
    }
    v1::DecodeResponse streamed;
    *streamed.mutable_hypotheses() = session.Finish().hypotheses();
    EXPECT_EQ(streamed.SerializeAsString(), expected.SerializeAsString());
  }
}

TEST(DecodeSessionTest, LaterRequestsMustFitTheFirst) {
  const auto push_second = [](const std::string& text) {
    DecodeSession session((DecodeService()));
    EXPECT_OK(session.Push(Parse<v1::DecodeStreamRequest>(kSmall)));
    return session.Push(Parse<v1::DecodeStreamRequest>(text));
  };
  EXPECT_THAT(push_second(kSmall), FailsWith(kInvalid, "first request"));
  EXPECT_THAT(push_second("emissions { shape: [1, 2] values: [1, 0] }"),
              FailsWith(kInvalid, "earlier ones had 3"));
  EXPECT_THAT(push_second("emissions { shape: [1, 3] values: [1, nan, 0] }"),
              FailsWith(kInvalid, "frame 2, class 1"));
}

// Time-major rows that say "ab", padding, NaN, and "a" within its length.
constexpr char kBatch[] = R"(
  batch {
    emissions { shape: [2, 4, 3]
                values: [1,0,0, nan,0,0, 1,0,0,   1,0,0,
                         0,1,0, nan,0,0, nan,0,0, nan,0,0] }
    time_major: true  lengths: [2, 99, 2, 1]  mask { flags: [true, false, true, true] }
  }
  format { kind: EMISSION_KIND_PROBS blank: 2 })";

TEST(DecodeServiceTest, ABadRowFailsAloneOnAnyThread) {
  auto request = Parse<v1::DecodeBatchRequest>(kBatch);
  request.mutable_batch()->set_lengths(0, 3);
  const WorkContext threads = {.parallel_for = [](size_t count, auto body) {
    std::vector<std::jthread> running(count);
    for (size_t i = 0; i < count; ++i) running[i] = std::jthread(body, i);
  }};
  v1::DecodeBatchResponse response;
  ASSERT_OK(DecodeService().DecodeBatch(request, response, threads));
  EXPECT_THAT(response.rows(0).error(), testing::HasSubstr("lengths[0] is 3"));
  EXPECT_TRUE(response.rows(1).padding() && response.rows(1).error().empty());
  EXPECT_THAT(response.rows(2).error(), testing::HasSubstr("frame 1, class 0"));
  EXPECT_THAT(response.rows(3).hypotheses(0).labels(), ElementsAre(0));
}

TEST(EvaluationTest, CountsRealRowsAndTakesAFailedOneAsEmpty) {
  const std::string vocabulary = "format { vocabulary { tokens: ['a', 'b'] } } ";
  for (const char* references :
       {"references: [{text: 'a b'}, {labels: 9}, {text: 'bb'}, {labels: 0}]",
        "references: [{text: 'a b'}, {text: 'bb'}, {labels: 0}]"}) {
    ASSERT_OK_AND_ASSIGN(const auto rows,
                         Evaluate({}, Parse<v1::CtcEvaluation>(kBatch + vocabulary + references)));
    EXPECT_THAT(
        rows,
        ElementsAre(
            FieldsAre(0, "ab", "a b", FieldsAre(1, 3), FieldsAre(2, 2), absl::OkStatus()),
            FieldsAre(2, "", "bb", FieldsAre(2, 2), FieldsAre(1, 1), FailsWith(kInvalid, "NaN")),
            FieldsAre(3, "a", "a", FieldsAre(0, 1), FieldsAre(0, 1), absl::OkStatus())));
  }
}

TEST(EvaluationTest, WithoutAVocabularyLabelsAreTheUnits) {
  const auto evaluation =
      Parse<v1::CtcEvaluation>(kBatch + std::string("references: [{labels: [1, 1, 1]}, {}, {}]"));
  EXPECT_THAT(Evaluate({}, evaluation).value()[0],
              FieldsAre(0, "0 1", "1 1 1", FieldsAre(2, 3), FieldsAre(2, 3), _));
}

TEST(EvaluationTest, TheCheckFindsBadReferences) {
  const auto check = [](const std::string& references) {
    return CheckEvaluation({}, Parse<v1::CtcEvaluation>(kBatch + references));
  };
  EXPECT_OK(check("references: [{}, {}, {}]"));
  EXPECT_THAT(check("references: [{}, {}]"), FailsWith(kInvalid, "2 references"));
  EXPECT_THAT(check("references: [{}, {labels: 2}, {}]"),
              FailsWith(kInvalid, "row 2: labels[0] is 2, the blank"));
  EXPECT_THAT(check("references: [{text: 'a'}, {}, {}]"),
              FailsWith(kInvalid, "needs a vocabulary"));
}

}  // namespace
}  // namespace outfeed::ctc
