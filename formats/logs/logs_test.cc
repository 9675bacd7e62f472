#include <algorithm>
#include <cmath>
#include <fstream>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "formats/logs/event_writer.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/log_sink.h"
#include "formats/logs/tensor_cells.h"
#include "status/test_macros.h"

namespace outfeed::logs {
namespace {

using Records = std::vector<std::string>;

// Holds the readers to what LogSink promises.
class Recorder : public LogSink {
 public:
  absl::Status Scalars(const Stamp& stamp, std::span<const NamedValue> values) override {
    EXPECT_FALSE(values.empty());
    for (const auto& [name, value] : values) Add(stamp, name, value);
    return absl::OkStatus();
  }

  absl::Status Tensor(const Stamp& stamp, std::string_view name,
                      const LoggedTensor& tensor) override {
    EXPECT_OK(tensor.summary.Validate());
    Add(stamp, name, tensor.summary.max);
    return absl::OkStatus();
  }

  Records records;

 private:
  void Add(const Stamp& stamp, std::string_view name, double value) {
    EXPECT_EQ(FaultOfName(name), std::nullopt);
    records.push_back(absl::StrCat(name, "@", stamp.step, "=", value));
  }
};

const std::vector<LogFile>& Files() {
  static const std::vector<LogFile> files = {{testing::TempDir() + "log", "log"}};
  return files;
}

void Save(std::string_view bytes, std::ios::openmode mode = std::ios::trunc) {
  std::ofstream(Files()[0].path, std::ios::binary | mode) << bytes;
}

absl::Status ReadOn(LogReader& reader, Recorder& recorder) {
  ImportReport report;
  OUTFEED_RETURN_IF_ERROR(reader.Check());
  return reader.Take(recorder, report);
}

absl::StatusOr<Records> Read(std::string_view bytes, const LogOptions& options = {}) {
  Save(bytes);
  OUTFEED_ASSIGN_OR_RETURN(const auto reader, OpenLog(Files(), options));
  Recorder recorder;
  OUTFEED_RETURN_IF_ERROR(ReadOn(*reader, recorder));
  return recorder.records;
}

struct Sample {
  // Enough to tell the format by.
  std::string start;
  std::string rest;
  Records records;
};

std::vector<Sample> Samples() {
  const TensorSummary summary = {.count = 2,
                                 .zero_count = 1,
                                 .mean = 2,
                                 .std = 2,
                                 .min = 0,
                                 .max = 4,
                                 .histogram = {.positive = {{64, 1}}}};
  std::string first_event, events, tensor;
  AppendFirstEvent(0, first_event);
  AppendScalarEvent({.step = 1}, "a", 0.5, events);
  AppendHistogramEvent({.step = 2}, "w", summary, events);
  AppendTensorMember({.shape = {2}, .summary = summary}, tensor);
  return {
      {"step,a,b\r\n",
       "1,0.50,1.25\r\n2,,2.50\r\n30,0.75,3.25\r\n",
       {"a@1=0.5", "b@1=1.25", "b@2=2.5", "a@30=0.75", "b@30=3.25"}},
      {"name,value,step,time_ms\n",
       "\"a,\"\"é\",1,2,1769860800000\nb,2,3,1769860800001\n",
       {"a,\"é@2=1", "b@3=2"}},
      {"{\"step\": 1, \"a\": {\"\\u00e9\": 2}}\n",
       absl::StrCat("{\"name\": \"w\", \"step\": 2, ", tensor, "}\n"),
       {"a/é@1=2", "w@2=4"}},
      {"epoch: 1, step: 2, a: 0.50, b: 1.50\n",
       "epoch: 2, step: 1, a: 0.25, b: 2.25\n2026-01-31 14:05:09==== EvalCallBack model.eval(): "
       "dict_values([0.75]); eval_time: 12s\n",
       {"a@2=0.5", "b@2=1.5", "a@3=0.25", "b@3=2.25", "eval/auc@1=0.75", "eval_time@1=12"}},
      {"step 1 | a 0.50 | b 1.50\n",
       "step 20 | a 0.25 | b 2.25\n",
       {"a@1=0.5", "b@1=1.5", "a@20=0.25", "b@20=2.25"}},
      {first_event, events, {"a@1=0.5", "w@2=4"}},
  };
}

TEST(LogsTest, AGrowingLogGivesEachRecordOnceWhereverItsWritesEnd) {
  std::vector<Sample> samples = Samples();
  samples.push_back({"name,step,value\n", "\"a\nb\",1,2\nc,2,3\n", {"a\nb@1=2", "c@2=3"}});
  for (const auto& [start, rest, records] : samples) {
    Save(start);
    ASSERT_OK_AND_ASSIGN(const auto reader, OpenLog(Files(), {.growing = true}));
    Recorder recorder;
    for (const char byte : rest) {
      Save({&byte, 1}, std::ios::app);
      ASSERT_OK(ReadOn(*reader, recorder));
    }
    EXPECT_EQ(recorder.records, records);
  }
}

TEST(LogsTest, AGrowingLogMayHaveNoWholeLineAtFirst) {
  Save("epoch: 1, step: 2, a: 0.5");
  ASSERT_OK_AND_ASSIGN(const auto reader, OpenLog(Files(), {.growing = true}));
  Recorder recorder;
  ASSERT_OK(ReadOn(*reader, recorder));
  Save("25\n", std::ios::app);
  ASSERT_OK(ReadOn(*reader, recorder));
  EXPECT_EQ(recorder.records, Records{"a@2=0.525"});
}

TEST(LogsTest, ALogCutOffInItsLastRecordGivesNothingWrong) {
  for (const auto& [start, rest, records] : Samples()) {
    const size_t line_end = rest.rfind('\n', rest.size() - 2);
    for (size_t size = line_end + 1; size <= rest.size(); ++size) {
      const std::string cut = start + rest.substr(0, size);
      ASSERT_OK_AND_ASSIGN(const Records found, Read(cut));
      EXPECT_THAT(found, testing::IsSubsetOf(records)) << cut;
    }
  }
}

TEST(LogsTest, RowsAppendedAfterTheCheckAreNotTaken) {
  Save("step,a\n1,2\n");
  ASSERT_OK_AND_ASSIGN(const auto reader, OpenLog(Files(), {}));
  ASSERT_OK(reader->Check());
  Save("oops,3\n", std::ios::app);
  Recorder recorder;
  ImportReport report;
  ASSERT_OK(reader->Take(recorder, report));
  EXPECT_EQ(recorder.records, Records{"a@1=2"});
}

TEST(LogsTest, ADamagedLogGivesValidRecordsOrAnErrorThatNamesIt) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  constexpr std::string_view kBytes = "\"\\,;:{}[]\n\r#'-.e09 \xff";
  for (const auto& [start, rest, records] : Samples()) {
    for (int i = 0; i < 400; ++i) {
      std::string bytes = start + rest;
      for (int edits = 1 + i % 3; edits > 0; --edits) {
        bytes.replace(random() % bytes.size(), random() % 3, random() % 2,
                      kBytes[random() % kBytes.size()]);
      }
      const absl::Status status = Read(bytes, {.skip_damaged = i % 2 == 0}).status();
      EXPECT_TRUE(status.ok() || status.message().starts_with("log")) << status;
    }
  }
}

struct Case {
  std::string text;
  Records records;
  LogOptions options = {};
};

void Expect(const std::vector<Case>& cases) {
  for (const auto& [text, records, options] : cases) {
    const absl::StatusOr<Records> found = Read(text, options);
    EXPECT_EQ(found.value_or(Records{std::string(found.status().message())}), records) << text;
  }
}

TEST(LogsTest, StepsAreFoundUnderOtherNames) {
  Expect({
      {"a,training_iteration,iterations_since_restore\n5,7,1\n6,8,2\n",
       {"a@7=5", "iterations_since_restore@7=1", "a@8=6", "iterations_since_restore@8=2"}},
      {"\"trainer/global_step\",\"fox - a\"\n\"49\",\"0.50\"\n\"99\",\"0.2\"",
       {"fox - a@49=0.5", "fox - a@99=0.2"}},
      {"Total Steps,a\n100,1\n200,2\n", {"a@100=1", "a@200=2"}},
      // The length of an episode and of an epoch count nothing.
      {"episode,steps\n4,20\n5,11\n6,30\n7,9\n",
       {"steps@4=20", "steps@5=11", "steps@6=30", "steps@7=9"}},
      {"epoch,iterations\n0,50\n1,50\n", {"iterations@0=50", "iterations@1=50"}},
      {"step_time,best_step\n3,1\n4,2\n",
       {"step_time@1=3", "best_step@1=1", "step_time@2=4", "best_step@2=2"}},
      // Two counters are never mixed.
      {"{\"_step\": 0, \"step\": 50}\n{\"_step\": 1, \"a\": 2}\n", {"step@0=50", "a@1=2"}},
      {"{\"epoch\": 1, \"iter\": 50, \"a\": 1}\n{\"epoch\": 1, \"b\": 2}\n", {"a@50=1", "b@50=2"}},
      {"epoch,a\n0.5,7\n1.0,8\n", {"a@1=7", "a@2=8"}},
  });
}

TEST(LogsTest, StepsThatStartOverInEachEpochAreMadeGlobal) {
  Expect({
      {"epoch,batch,a\n0,0,1\n0,1,2\n0,2,3\n1,0,4\n1,1,5\n",
       {"a@0=1", "a@1=2", "a@2=3", "a@3=4", "a@4=5"}},
      // No line shows the last step of an epoch of 27.
      {"epoch: 1, step: 10, a: 1\nepoch: 1, step: 20, a: 2\nepoch: 2, step: 3, a: 3\n",
       {"a@10=1", "a@20=2", "a@30=3"}},
      {"epoch: 1, step: 10, a: 1\nepoch: 2, step: 20, a: 2\n", {"a@10=1", "a@20=2"}},
      {"epoch,step,a,b\n0,99,1,\n1,1,,5\n1,199,2,\n2,2,,6\n2,299,3,\n",
       {"a@99=1", "b@1=5", "a@199=2", "b@2=6", "a@299=3"}},
  });
}

TEST(LogsTest, OnlyStepsThatAreRedoneAreARestart) {
  const std::string twice = "step,a,b\n1,1,\n2,1,\n3,1,7\n2,2,\n3,2,\n";
  Expect({
      {twice, {"a@1=1", "a@2=2", "a@3=2"}},
      {twice, {"a@1=1", "a@2=1", "a@3=1", "b@3=7", "a@2=2", "a@3=2"}, {.repeats = Repeats::kKeep}},
      // One series after another.
      {"name,step,value\na,1,1\na,2,1\nb,1,1\nb,2,1\nb,1,2\nb,2,2\n",
       {"a@1=1", "a@2=1", "b@1=2", "b@2=2"}},
      {"step,a\n3,3\n2,2\n1,1\n", {"a@3=3", "a@2=2", "a@1=1"}},
      {"step,a\n5,1\n1,2\n4,3\n2,4\n3,5\n", {"a@5=1", "a@1=2", "a@4=3", "a@2=4", "a@3=5"}},
      {"step 1 a 1\nstep 2 a 2\nSo far: step 1 a 1\nstep 3 a 3\n",
       {"a@1=1", "a@2=2", "a@1=1", "a@3=3"}},
  });
}

TEST(LogsTest, AGrowingLogIsReadAnewWhenLaterRowsBearOnEarlierOnes) {
  const std::pair<const char*, const char*> cases[] = {
      {"step,a\n1,1\n2,1\n", "1,2\n2,2\n"},
      {"{\"lr\": 1}\n", "{\"step\": 5, \"a\": 1}\n"},
      {"round,a\n5,1\n", "6,1\n"},
      {"epoch: 1, step: 2, a: 1\nepoch: 2, step: 2, a: 1\n", "epoch: 2, step: 4, a: 1\n"},
  };
  for (const auto& [start, rest] : cases) {
    Save(start);
    ASSERT_OK_AND_ASSIGN(const auto reader, OpenLog(Files(), {.growing = true}));
    Recorder recorder;
    ASSERT_OK(ReadOn(*reader, recorder));
    Save(rest, std::ios::app);
    EXPECT_TRUE(absl::IsAborted(reader->Check())) << start;
  }
}

// The lines have the forms that these programs print.
TEST(LogsTest, PrintedOutputIsRead) {
  Expect({
      // nanoGPT.
      {"tokens per iteration will be: 16,384\nstep 0: train loss 4.5, val loss 4.25\n"
       "iter 10: loss 3.5, time 13.5ms, mfu -100.00%\nsaving checkpoint to out\n",
       {"train loss@0=4.5", "val loss@0=4.25", "loss@10=3.5", "time (ms)@10=13.5",
        "mfu (%)@10=-100"}},
      {"step:0/20 val_loss:10.5 train_time:0ms\nstep:1/20 train_loss:9.5 step_avg:nanms\n",
       {"val_loss@0=10.5", "train_time (ms)@0=0", "train_loss@1=9.5", "step_avg (ms)@1=nan"}},
      // llm.c.
      {"s:0 tel:10.5\ns:1 trl:9.5\n", {"tel@0=10.5", "trl@1=9.5"}},
      // Megatron.
      {" [2026-01-31 14:05:09] iteration   70/  100 | elapsed time per iteration (ms): 8.5 | lm "
       "loss: "
       "1.5E+01 | number of nan iterations:   0 |\n validation loss at iteration 70 | lm loss "
       "value: 2.5 |\n",
       {"elapsed time per iteration (ms)@70=8.5", "lm loss@70=15", "number of nan iterations@70=0",
        "validation/lm loss value@70=2.5"}},
      // fairseq.
      {"2026-01-31 14:05:09 | INFO | train_inner | epoch 002:  13 / 487 loss=4.5, num_updates=500\n"
       "2026-01-31 14:06:09 | INFO | valid | epoch 002 | valid on 'valid' subset | loss 2.5 | "
       "num_updates 974\n",
       {"loss@500=4.5", "valid/loss@974=2.5"}},
      // DeiT and DINO.
      {"Namespace(epoch=3, lr=0.1, amp=True, resume=None)\nEpoch: [0]  [ 0/25]  eta: 4:05:42  "
       "loss: 2.5 (2.5)\n"
       "Epoch: [0]  [20/25]  eta: 0:00:01  loss: 1.5 (2.0)\nTest:  [0/5]  loss: 3.5 (3.5)\n"
       "Epoch: [1]  [ 0/25]  eta: 4:05:42  loss: 0.5 (0.5)\n",
       {"loss@0=2.5", "loss@20=1.5", "test/loss@20=3.5", "loss@25=0.5"}},
      // timm.
      {"Train: 0 [ 0/9 (  0%)]  Loss: 6.5 (6.5)\nTrain: 1 [ 0/9 (  0%)]  Loss: 5.5 (5.5)\n",
       {"Loss@0=6.5", "Loss@9=5.5"}},
      // mmengine.
      {"01/31 14:05:09 - mmengine - INFO - Epoch(train)  [1][50/60]  loss: 2.5\n"
       "01/31 14:05:10 - mmengine - INFO - Epoch(val) [1][7/7]  accuracy/top1: 40.5\n"
       "01/31 14:05:11 - mmengine - INFO - Epoch(train)  [2][50/60]  loss: 1.5\n",
       {"loss@50=2.5", "val/accuracy/top1@50=40.5", "loss@110=1.5"}},
      // detectron2.
      {"\x1b[32m[01/31 14:05:09 d2.utils.events]: \x1b[0m eta: 0:01:51  iter: 19  total_loss: 1.5  "
       "max_mem: 2030M\n",
       {"total_loss@19=1.5", "max_mem (M)@19=2030"}},
      // Hugging Face's Trainer, after its progress bar.
      {" 50%|## | 5/10 [00:01<00:01]\r{'loss': 2.5, 'epoch': 0.5}\n{'loss': 1.5, 'epoch': 1.0}\n",
       {"loss@1=2.5", "loss@2=1.5"}},
      {"[100/300] Train loss: 0.5, Valid loss: 1.5\n",
       {"Train loss@100=0.5", "Valid loss@100=1.5"}},
      {"step\u00a02 a\u00a01 coco/AP (M): 3\n", {"a@2=1", "coco/AP (M)@2=3"}},
      {"epoch: 1 step: 2, loss is 0.5\n", {"loss@2=0.5"}},
      {"train.py:12] step=3 loss=tensor(0.5, device='cuda:0'), top 5: 2 | 9.5 it/s\n",
       {"loss@3=0.5", "top 5@3=2"}},
      {"Epoch 1 train loss nan acc 0.5 val loss 2 acc 0.25\n",
       {"train loss@1=nan", "acc@1=0.5", "val loss@1=2", "acc (2)@1=0.25"}},
      {"step 20 | val_loss 1.5 | loss 0.5\nstep 30 | Val loss 2 | acc 3\n",
       {"val_loss@20=1.5", "loss@20=0.5", "Val loss@30=2", "val/acc@30=3"}},
      {"Epoch 1: loss 0.5, correct [450/500]\n[12/30 10:00:01] Epoch 2 loss 0.25\n",
       {"loss@1=0.5", "loss@2=0.25"}},
      {"Epoch [6/6], Step [10/1549], a: 1\nEpoch [6/6], Step [20/1549], a: 2\n",
       {"a@7755=1", "a@7765=2"}},
      {"Epoch 6, step 900/1549, a: 1\nEpoch 6, step 910/1549, a: 2\n", {"a@900=1", "a@910=2"}},
      {"step 900 | a \u22121.5\nstep 1 000 | mAP@0.5:0.95 0.25 acc@1:75\n",
       {"a@900=-1.5", "mAP@0.5-0.95@1000=0.25", "acc@1@1000=75"}},
      {"Epoch 1 a 1\rEpoch 1 a 2\rEpoch 2 a 3\rsaving\rEpoch 3 a 4\n", {"a@1=2", "a@2=3", "a@3=4"}},
      {"Episode 1 | steps 200\nEpisode 2 | steps 35\n", {"steps@1=200", "steps@2=35"}},
      // Caffe.
      {"I0914 09:36:00.295799  6584 solver.cpp:228] Iteration 100, loss = 0.5\n", {"loss@100=0.5"}},
      // Keras.
      {"Epoch 1/2\n1/9 [=>..] - loss: 9\r9/9 [====] - 5s 2ms/step - loss: 0.5\nEpoch 2/2\n"
       "9/9 - 4s - loss: 0.25\n",
       {"loss@1=0.5", "loss@2=0.25"}},
      // PyTorch's tutorial.
      {"Epoch 1\n-----\nloss: 4  [ 64/600]\nloss: 3  [128/600]\nEpoch 2\nloss: 2  [ 64/600]\n",
       {"loss@64=4", "loss@128=3", "loss@664=2"}},
      {"[rank0]: step 1 a 2\n[rank0]: step 2 a 3\n", {"a@1=2", "a@2=3"}},
  });
}

TEST(LogsTest, RanksThatShareAnOutputAreNoRestart) {
  for (const std::string label : {"[rank#]:", "[default#]:", "[1,#]<stdout>:", "#: "}) {
    std::string log;
    for (const char* rank : {"0", "1"}) {
      const std::string own = absl::StrReplaceAll(label, {{"#", rank}});
      absl::StrAppend(&log, own, "step 1 a ", rank, "\n", own, "step 2 a ", rank, "\n");
    }
    EXPECT_THAT(Read(log), FailsWith(absl::StatusCode::kInvalidArgument, "--split-by \"rank\""));
    EXPECT_EQ(*Read(log, {.split_columns = {"rank"}}),
              (Records{"a@1=0", "a@2=0", "a@1=1", "a@2=1"}));
    EXPECT_THAT(Read(log, {.split_columns = {"node"}}),
                FailsWith(absl::StatusCode::kOutOfRange, "no row has \"node\""));
  }
}

TEST(LogsTest, AnMlflowMetricMayBeSavedAgain) {
  Expect({{"Validation loss export\n1767225600000 0.5 7\n", {"log@7=0.5"}},
          {"1767225600000;0,5;7\n", {"log@7=0.5"}},
          {"1767225600000,0.5,7\n", {"log@7=0.5"}},
          {"timestamp loss step\n1767225600000 0.5 7\n", {"loss@7=0.5"}}});
}

TEST(LogsTest, JsonMayHaveWhatProgramsWriteBare) {
  EXPECT_EQ(
      *Read(R"({"step":9007199254740993,"a":NaN,"b":-inf,"c":None,"d":1e999,"e":.5,"f":True,})"),
      (Records{"a@9007199254740993=nan", "b@9007199254740993=-inf", "d@9007199254740993=inf",
               "e@9007199254740993=0.5"}));
}

TEST(LogsTest, HalfASurrogatePairInJsonSpoilsNoRow) {
  EXPECT_EQ(*Read(R"({"step": 1, "file": "\udcff", "\ud83d\ude00\ud83d\\udcff": 2})"),
            Records{"😀\ufffd\\udcff@1=2"});
}

TEST(LogsTest, ADamagedLineOfJsonSpoilsNoOther) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"step": 2, "a")", "expected a colon, but found the end of the line"},
      {R"({'step': 2})", "expected a key in double quotes, but found \"'step': 2}\""},
      {R"({"step": 2 "a": 1})", "expected a comma or }"},
      {R"({"step": 2, "a": [[1, {"b": 2)", "expected a comma or }"},
      {R"({"step": 2, "a": "\x"})", "no unknown escape"},
      {"Killed", R"(expected an object such as {"step": 1, "loss": 0.5}, but found "Killed")"},
  };
  for (const auto& [line, cause] : cases) {
    const std::string log =
        absl::StrCat("{\"step\": 1, \"a\": 1}\n", line, "\n{\"step\": 3, \"a\": 3}\n");
    EXPECT_THAT(
        Read(log).status().message(),
        testing::AllOf(testing::StartsWith("log:2: this is not JSON"), testing::HasSubstr(cause)));
    EXPECT_EQ(*Read(log, {.skip_damaged = true}), (Records{"a@1=1", "a@3=3"})) << line;
  }
}

TEST(LogsTest, ATrainerStateCutOffAnywhereIsOnlyUnfinished) {
  const std::string state =
      "{\n\"step\": 9,\n\"log_history\": [\n{\"step\": 1, \"a\": 2.5, \"é\": [1]}\n],\n\"b\": "
      "{\"c\": 3}}";
  EXPECT_EQ(*Read(state), Records{"a@1=2.5"});
  for (size_t size = 1; size < state.size(); ++size) {
    EXPECT_THAT(Read(state.substr(0, size)), FailsWith(absl::StatusCode::kOutOfRange, "cut off"))
        << size;
  }
}

}  // namespace
}  // namespace outfeed::logs
