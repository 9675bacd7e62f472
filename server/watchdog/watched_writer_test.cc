#include "server/watchdog/watched_writer.h"

#include "server/watchdog/testing/rule_tester.h"
#include "status/test_macros.h"

namespace outfeed::watchdog {
namespace {

class WatchedWriterTest : public ::testing::Test {
 protected:
  WatchedWriter::RawTensors Judge(v1::Batch batch) {
    batch.set_number(writer_.judged() + 1);
    const std::vector<std::string> elements(batch.tensors_size(), "data");
    return writer_.Judge(
                      rules_, batch, elements, kNow, [](int64_t) { return Past(); }, Accept)
        .value();
  }

  static absl::Status Accept(const Reporter&, std::span<const Finding>) { return absl::OkStatus(); }

  static std::vector<std::string> Names(const std::vector<Elements>& tensors) {
    std::vector<std::string> names;
    names.reserve(tensors.size());
    for (const Elements& tensor : tensors) names.emplace_back(tensor.kept.tensor().name());
    return names;
  }

  std::shared_ptr<const Rules> rules_ =
      RulesFrom(R"({"rule": "threshold", "names": ["auc"], "below": 0.6})");
  std::atomic<int64_t> followed_ = 0;
  WatchedWriter writer_{{.is_rank = true}, {}, followed_};
};

TEST_F(WatchedWriterTest, TensorsOfTheFailingStepAreOffendersAndProbesAreNotKept) {
  v1::Batch batch;
  AddTensor("earlier mask", 0, {-kInf}, v1::TENSOR_ROLE_OTHER, batch);
  AddTensor("logarithm", 1, {-kInf}, v1::TENSOR_ROLE_OTHER, batch);
  AddTensor("first/probe", 1, {kNan}, v1::TENSOR_ROLE_OTHER, batch);
  AddTensor("first", 1, {kNan}, v1::TENSOR_ROLE_OTHER, batch);
  AddTensor("later", 2, {kNan}, v1::TENSOR_ROLE_OTHER, batch);
  const WatchedWriter::RawTensors raw = Judge(batch);
  EXPECT_THAT(Names(raw.offenders), ElementsAre("logarithm", "first"));
  EXPECT_THAT(Names(raw.recent), ElementsAre("earlier mask", "later"));
}

TEST_F(WatchedWriterTest, TrainingLossTellsItsStepRatherThanAnEvaluationThatCountsItsOwn) {
  v1::Batch batch;
  AddPoint("loss", 4, 1, batch);
  AddPoint("eval/wer", 900, 1, batch);
  Judge(batch);
  EXPECT_EQ(writer_.TakeProgress(*rules_).step(), 4);
}

TEST_F(WatchedWriterTest, EvaluationWithNoLaterStepIsReadAfterAMinute) {
  writer_.Connect();
  v1::Batch batch;
  batch.add_names("auc");
  batch.add_evaluations()->set_step(7);
  Judge(batch);
  std::vector<std::string> reads;
  const auto read = [&](const std::string& name, int64_t first,
                        int64_t last) -> absl::StatusOr<std::optional<v1::Points>> {
    reads.push_back(absl::StrCat(name, " ", first, "-", last));
    return v1::Points();
  };
  EXPECT_TRUE(writer_.JudgeEvaluations(*rules_, kNow + absl::Seconds(59), read, Accept).value());
  EXPECT_FALSE(writer_.JudgeEvaluations(*rules_, kNow + absl::Seconds(60), read, Accept).value());
  EXPECT_THAT(reads, ElementsAre("auc 7-7"));
}

}  // namespace
}  // namespace outfeed::watchdog
