// The whole server but its sockets, on a disk that loses what was not synced and fails when told.
// A killed process cannot show a missing sync, since the kernel keeps what it wrote.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "outfeed/v1/ingest.pb.h"
#include "outfeed/v1/query.pb.h"
#include "server/admin/salvage/salvage.h"
#include "server/services/core.h"
#include "server/store/rocksdb/rocksdb_store.h"
#include "server/testing/faulty_disk.h"
#include "status/macros.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

constexpr char kRun[] = "crash/power";
// Two at a time. Each one's end sets off a seal, and its batches are large enough to make chunks.
constexpr int kWriters = 6;
constexpr uint64_t kBatches = 3;
constexpr uint64_t kRows = 1100;

// Trying every operation takes minutes, so by default it is every so many.
int Stride(int usual) { return std::getenv("OUTFEED_SOAK") != nullptr ? 1 : usual; }

double ValueAt(int writer, int64_t step) { return std::sin(writer * 1e6 + step); }

std::string NewFolder(const char* name) {
  std::string folder = absl::StrCat(testing::TempDir(), "/", name, getpid());
  std::filesystem::remove_all(folder);
  return folder;
}

absl::StatusOr<std::unique_ptr<Core>> StartCore(Store& store) {
  return Core::Start(store, absl::Now);
}

const Method& MethodOf(const Core& core, std::string_view name) {
  return *std::ranges::find(core.methods().methods(), name,
                            [](const Method& method) { return method.descriptor->name(); });
}

// One connection of a writer.
class Line : public Stream {
 public:
  explicit Line(std::atomic<uint64_t>& acknowledged) : acknowledged_(acknowledged) {}

  const Call& call() const override { return call_; }
  void Read() override { Change(may_send_); }
  void Finish(absl::Status) override { Change(finished_); }
  void Write(const google::protobuf::MessageLite& message) override {
    const auto& response = static_cast<const v1::IngestResponse&>(message);
    absl::MutexLock lock(mutex_);
    if (finished_) return;
    EXPECT_GE(response.durable_number(), acknowledged_.exchange(response.durable_number()));
    ended_ = response.ended();
  }

  // False once the stream is over.
  bool WaitToSend() {
    const auto ready = [this] { return may_send_ || finished_; };
    absl::MutexLock lock(mutex_, absl::Condition(&ready));
    may_send_ = false;
    return !finished_;
  }

  bool HangUp() {
    Change(finished_);
    return ended_;
  }

 private:
  void Change(bool& flag) {
    absl::MutexLock lock(mutex_);
    flag = true;
  }

  std::atomic<uint64_t>& acknowledged_;
  Call call_;
  absl::Mutex mutex_;
  bool may_send_ = false;
  bool finished_ = false;
  bool ended_ = false;
};

// Message 0 is the Hello, and the one after the last batch the End.
std::string MessageOf(int writer, uint64_t number) {
  v1::IngestRequest request;
  if (number == 0) {
    v1::Writer& hello = *request.mutable_hello()->mutable_writer();
    hello.set_id(absl::StrCat("writer", writer));
    hello.set_run(kRun);
    hello.set_rank(writer);
    hello.set_launch_id("launch");
  } else if (number > kBatches) {
    request.mutable_end();
  } else {
    v1::Batch& batch = *request.mutable_batch();
    batch.set_number(number);
    batch.add_names("value");
    v1::ScalarRows& rows = *batch.mutable_scalars();
    for (uint64_t step = (number - 1) * kRows; step < number * kRows; ++step) {
      rows.add_steps(step);
      rows.add_times_ms(1'700'000'000'000);
      rows.add_sizes(1);
      rows.add_name_indexes(0);
      rows.add_values(ValueAt(writer, step));
    }
  }
  return request.SerializeAsString();
}

// As a client does: it reconnects after any failure, and sends what is not acknowledged.
void Deliver(const Core& core, int writer, std::atomic<uint64_t>& acknowledged) {
  for (const absl::Time deadline = absl::Now() + absl::Minutes(1); absl::Now() < deadline;) {
    const auto line = std::make_shared<Line>(acknowledged);
    const auto handler = MethodOf(core, "Ingest").open_stream(line);
    handler->OnMessage(MessageOf(writer, 0));
    bool open = line->WaitToSend();
    for (uint64_t number = acknowledged + 1; open && number <= kBatches + 1; ++number) {
      handler->OnMessage(MessageOf(writer, number));
      open = line->WaitToSend();
    }
    const bool ended = line->HangUp();
    handler->OnClosed();
    if (ended) return;
    absl::SleepFor(absl::Milliseconds(5));
  }
  ADD_FAILURE() << "the store never took writer " << writer << "'s batches again";
}

struct Aftermath {
  int operation = 0;
  std::array<uint64_t, kWriters> acknowledged = {};
  FaultyDisk::Files files;
};

// Runs the job, and returns what a power cut leaves before each operation that `cuts_before`
// chooses, and at the end. Its last has the number of operations.
std::vector<Aftermath> RunJob(FaultyDisk::Options options,
                              const std::function<bool(int)>& cuts_before) {
  const std::string folder = NewFolder("job");
  std::array<std::atomic<uint64_t>, kWriters> acknowledged = {};
  std::vector<Aftermath> aftermaths;
  const auto keep = [&](int operation, FaultyDisk::Files files) {
    Aftermath& aftermath = aftermaths.emplace_back(operation);
    std::ranges::copy(acknowledged, aftermath.acknowledged.begin());
    aftermath.files = std::move(files);
    // The mark is never synced, so the worst case is that the latest one survives.
    std::ostringstream mark;
    if (mark << std::ifstream(folder + "/store/SYNCED").rdbuf()) {
      aftermath.files["SYNCED"] = mark.str();
    }
  };
  options.before = [&](int operation, const FaultyDisk::Cut& cut) {
    if (!cuts_before(operation)) return;
    keep(operation, cut(/*torn=*/false));
    if (operation % 2 == 0) keep(operation, cut(/*torn=*/true));
  };
  FaultyDisk disk(std::move(options));
  // A server that cannot start is started again.
  for (int start = 0; start < 2 && acknowledged[0] == 0; ++start) {
    const auto store = OpenRocksDbStore(folder, {.write_buffer_bytes = 64 << 10,
                                                 .upkeep_interval = absl::Milliseconds(10),
                                                 .env = disk.env()});
    const auto core = store.ok() ? StartCore(**store) : store.status();
    for (int writer = 0; core.ok() && writer < kWriters; writer += 2) {
      const std::jthread other([&] { Deliver(**core, writer + 1, acknowledged[writer + 1]); });
      Deliver(**core, writer, acknowledged[writer]);
    }
  }
  keep(disk.operations(), disk.CutNow());
  std::filesystem::remove_all(folder);
  return aftermaths;
}

// Each writer must have its first batches whole, in order and once, as far as acknowledged at
// least.
absl::Status CheckPoints(const Core& core, const Aftermath& aftermath) {
  v1::GetHistoryRequest request;
  request.set_run(kRun);
  request.set_name("value");
  std::array<uint64_t, kWriters> found = {};
  do {
    v1::GetHistoryResponse page;
    const absl::Status read = MethodOf(core, "GetHistory").handle(Call(), request, page);
    if (!absl::IsNotFound(read)) OUTFEED_RETURN_IF_ERROR(read);
    const v1::Points& points = page.points();
    for (int i = 0; i < points.steps_size(); ++i) {
      const int writer = points.ranks(i);
      const int64_t step = found.at(writer)++;
      if (points.steps(i) != step || points.values(i) != ValueAt(writer, step)) {
        return absl::DataLossError(absl::StrCat("writer ", writer, " is wrong at step ", step));
      }
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  for (int writer = 0; writer < kWriters; ++writer) {
    if (found[writer] % kRows != 0 || found[writer] < aftermath.acknowledged[writer] * kRows) {
      return absl::DataLossError(absl::StrCat("writer ", writer, " has only ", found[writer],
                                              " points of its acknowledged batches"));
    }
  }
  return absl::OkStatus();
}

absl::Status Recover(const Aftermath& aftermath) {
  const std::string folder = NewFolder("recovery");
  std::filesystem::create_directories(folder + "/store");
  for (const auto& [name, bytes] : aftermath.files) {
    std::ofstream(absl::StrCat(folder, "/store/", name), std::ios::binary) << bytes;
  }
  // What a crash leaves must not pass for damage, either.
  if (aftermath.files.contains("CURRENT")) OUTFEED_RETURN_IF_ERROR(VerifyStore(folder).status());
  FaultyDisk disk({});
  OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenRocksDbStore(folder, {.env = disk.env()}));
  // The first reads while it seals what was left, and the second what it has sealed.
  for (int start = 0; start < 2; ++start) {
    OUTFEED_ASSIGN_OR_RETURN(const auto core, StartCore(*store));
    OUTFEED_RETURN_IF_ERROR(CheckPoints(*core, aftermath));
  }
  return absl::OkStatus();
}

void ExpectAllAcknowledged(const Aftermath& last) {
  EXPECT_THAT(last.acknowledged, testing::Each(kBatches));
}

TEST(PowerCutTest, EveryAcknowledgedPointSurvivesOnce) {
  const auto aftermaths = RunJob({}, [](int operation) { return operation % Stride(7) == 0; });
  ExpectAllAcknowledged(aftermaths.back());
  for (const Aftermath& aftermath : aftermaths) {
    EXPECT_OK(Recover(aftermath)) << "after a cut before operation " << aftermath.operation;
  }
  std::printf("%zu power cuts in %d operations\n", aftermaths.size(), aftermaths.back().operation);
}

TEST(PowerCutTest, StoreRecoversByItselfFromAnyFailedOperation) {
  const int operations = RunJob({}, [](int) { return false; }).back().operation;
  int failures = 0;
  for (int failing = 1; failing <= operations; failing += Stride(23), ++failures) {
    // The power also goes soon after the failure, often in the middle of the recovery.
    const auto aftermaths =
        RunJob({.failing_operation = failing, .fails_for_lack_of_space = failing % 2 == 0},
               [&](int operation) { return operation == failing + 1 + failing % 30; });
    ExpectAllAcknowledged(aftermaths.back());
    for (const Aftermath& aftermath : aftermaths) {
      EXPECT_OK(Recover(aftermath))
          << "after operation " << failing << " failed, and a cut before " << aftermath.operation;
    }
  }
  std::printf("%d failures in %d operations\n", failures, operations);
}

// Without this, the tests above could pass by seeing nothing.
TEST(PowerCutTest, MissingSyncIsCaught) {
  auto aftermaths =
      RunJob({.skips_log_syncs = true}, [](int operation) { return operation % 3 == 0; });
  EXPECT_TRUE(std::ranges::any_of(aftermaths, [](Aftermath& aftermath) {
    // The store would notice by itself, from its mark.
    aftermath.files.erase("SYNCED");
    return aftermath.acknowledged[0] > 0 &&
           Recover(aftermath).message().ends_with("of its acknowledged batches");
  }));
}

}  // namespace
}  // namespace outfeed
