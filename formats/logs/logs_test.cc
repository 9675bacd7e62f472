#include <algorithm>
#include <cmath>
#include <fstream>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "formats/logs/event_writer.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/log_sink.h"
#include "formats/logs/spreadsheet_text.h"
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

TEST(SpreadsheetTextTest, EveryShortTextComesBackAndIsNoFormula) {
  const std::string alphabet("'=\\\r\t r0\0a", 10);
  std::vector<std::string> texts = {""};
  for (size_t i = 0; texts[i].size() < 4; ++i) {
    for (const char c : alphabet) texts.push_back(texts[i] + c);
  }
  for (const std::string& text : texts) {
    const std::string escaped = EscapeForSpreadsheets(text);
    ASSERT_EQ(UnescapeFromSpreadsheets(escaped), text);
    const size_t first = escaped.find_first_not_of(" \t");
    ASSERT_TRUE(first == std::string::npos || escaped[first] != '=') << escaped;
  }
}

}  // namespace
}  // namespace outfeed::logs
