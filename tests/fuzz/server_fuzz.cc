// The whole server but its sockets.

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "server/services/core.h"
#include "server/testing/memory_store.h"
#include "spdlog/spdlog.h"
#include "tests/fuzz/requests.h"
#include "tests/fuzz/sample_batch.h"

// The first check would map megabytes for each of a server's hundred threads. The second misses the
// thread-local storage of those that still run; ./run sanitize checks the server for leaks.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "detect_stack_use_after_return=0:detect_leaks=0";
}

namespace outfeed::fuzz {
namespace {

constexpr uint64_t kInputsPerServer = 50;

std::unique_ptr<Core> StartCore(Store& store) {
  spdlog::set_level(spdlog::level::off);
  auto core = Core::Start(store, absl::Now);
  Require(core.ok(), core.status().message());
  return *std::move(core);
}

struct Server {
  MemoryStore store;
  std::unique_ptr<Core> core = StartCore(store);
};

std::unique_ptr<Server>& Shared() {
  static auto& server = *new std::unique_ptr<Server>;
  return server;
}

const MethodTable& SharedMethods() {
  if (Shared() == nullptr) Shared() = std::make_unique<Server>();
  return Shared()->core->methods();
}

}  // namespace

std::vector<std::string> Seeds() {
  const std::string write = Line(absl::StrCat(
      R"(Write hello { writer { id: "w" run: "a/b" launch_id: "l" world_size: 2 } } batches { )",
      kSampleNames, absl::StrJoin(kSampleParts, " "), "} end { outcome: OUTCOME_FINISHED }"));
  std::vector<std::string> seeds;
  for (const char* request : {
           R"(Write hello { writer { id: "x" run: "a/b" launch_id: "m" resume_step: 2 } })",
           R"(Log run: "a/b" step: 4 values { key: "loss" value: 1 } epoch: 1 count: 2)",
           R"(ListSeries run: "a/b" name_pattern: "*s?")",
           R"(GetHistory run: "a/b" name: "loss" page_size: 2 selection { first_step: 1 })",
           R"(GetAverage run: "a/b" last: 2 selection { rank: 0 })",
           R"(GetCharts runs: "a/b" names: "loss" buckets: 2 include_landmarks: true)",
           R"(GetTensorStats run: "a/b" include_histograms: true selection { last_step: 9 })",
           R"(GetTensorCharts run: "a/b" names: "w" buckets: 2 include_histograms: true)",
           R"(GetTensorHistory run: "a/b" name: "w")",
           R"(GetOverviews runs: "a/b" first_names: 2)",
           R"(ListEpochs run: "a/b")",
           R"(Tail run: "a/b" last: 2)",
           R"(ListRuns )",
           R"(GetRun run: "a/b")",
           R"(GetWhy run: "a/b")",
           R"(ListAlerts run: "a/b")",
           R"(ListRawTensors run: "a/b")",
           R"(SetRules run: "a/b" merge: true rules {})",
       }) {
    seeds.push_back(write + Line(request));
  }
  return seeds;
}

bool Try(std::string_view input) {
  // Starting a server costs as much as fifty inputs, so most share one, each with a run of its own.
  if (std::hash<std::string_view>()(input) % kInputsPerServer != 0) {
    static uint64_t inputs = 0;
    if (++inputs % kInputsPerServer == 0) Shared() = nullptr;
    const std::string own_run = absl::StrCat("a/b", inputs);
    return AnswerAll(SharedMethods(), absl::StrReplaceAll(input, {{"a/b", own_run}}));
  }
  MemoryStore store;
  const bool accepted = AnswerAll(StartCore(store)->methods(), input);
  // This one finds sealed what the first was sent.
  AnswerAll(StartCore(store)->methods(), input);
  return accepted;
}

std::string Mutated(std::string_view input, Random& random) {
  return MutatedRequests(SharedMethods(), input, random);
}

}  // namespace outfeed::fuzz
