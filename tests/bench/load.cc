// Loads for the ingest and query benchmarks. Each prints its result as one line of JSON.
//
//   load points ADDRESS MESSAGES            messages of 10,000 points, to a bare_server
//   load bytes ADDRESS MESSAGES             messages of 1 MiB, to a bare_server
//   load tensors ADDRESS RUN COUNT          raw tensors of 1 MiB, through the C++ client
//   load spiky ADDRESS RUN POINTS           one series with 20 spikes and 20 NaNs
//   load crowd ADDRESS WRITERS SECONDS      each writer logs 10 values ten times a second
//   load jobs ADDRESS PROJECT JOBS RANKS ROWS_PER_SECOND SECONDS      a crowd of another shape

#include <algorithm>
#include <cmath>
#include <deque>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "client/cpp/logging/run.h"
#include "client/cpp/transport/connection.h"
#include "outfeed/v1/ingest.pb.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr char kIngest[] = "/outfeed.v1.IngestService/Ingest";

std::vector<float> Noise(size_t size) {
  std::mt19937 random(std::random_device{}());
  std::normal_distribution<float> loss(2, 0.1F);
  std::vector<float> noise(size);
  std::ranges::generate(noise, [&] { return loss(random); });
  return noise;
}

absl::StatusOr<std::unique_ptr<MessageStream>> OpenStream(
    const std::string& address, std::function<void(std::string_view)> on_message) {
  OUTFEED_ASSIGN_OR_RETURN(const Endpoint endpoint, Endpoint::Resolve(address, ""));
  return Connection(endpoint, absl::Seconds(30)).Open(kIngest, {std::move(on_message), [] {}}, [] {
    return false;
  });
}

void AddRow(int64_t step, int size, const float* values, v1::Batch& batch) {
  v1::ScalarRows& rows = *batch.mutable_scalars();
  rows.add_steps(step);
  rows.add_times_ms(absl::ToUnixMillis(absl::Now()));
  rows.add_sizes(size);
  for (int i = 0; i < size; ++i) {
    if (i == batch.names_size()) batch.add_names(absl::StrCat("loss", i));
    rows.add_name_indexes(i);
    rows.add_values(values[i]);
  }
}

void PrintSeconds(absl::Time start) {
  std::cout << absl::StrFormat("{\"seconds\": %f}\n", absl::ToDoubleSeconds(absl::Now() - start));
}

absl::Status SendBare(const std::string& address, int64_t messages, bool points) {
  OUTFEED_ASSIGN_OR_RETURN(const auto stream, OpenStream(address, [](std::string_view) {}));
  const std::vector<float> noise = Noise(1 << 20);
  auto bytes = std::make_shared<std::string>(1 << 20, 'x');
  v1::Batch batch;
  const absl::Time start = absl::Now();
  for (int64_t i = 0; i < messages; ++i) {
    if (points) {
      batch.mutable_scalars()->Clear();
      for (int64_t row = 100 * i; row < 100 * (i + 1); ++row) {
        AddRow(row, 100, &noise[row % 10'000 * 100], batch);
      }
      bytes = std::make_shared<std::string>(batch.SerializeAsString());
    }
    if (!stream->Write({}, *bytes, bytes)) break;
  }
  OUTFEED_RETURN_IF_ERROR(stream->Finish());
  PrintSeconds(start);
  return absl::OkStatus();
}

absl::Status LogTensors(const std::string& address, const std::string& name, int64_t count) {
  OUTFEED_ASSIGN_OR_RETURN(Run run, Run::Open(name, {.server = address}));
  OUTFEED_RETURN_IF_ERROR(run.Flush());
  const std::vector<float> tensor = Noise(1 << 18);
  const absl::Time start = absl::Now();
  for (int64_t step = 0; step < count; ++step) {
    run.LogTensor("activations", tensor, {1 << 18}, {.step = step});
    // Within the client's memory limit, at which it would send summaries instead.
    if (step % 128 == 127) OUTFEED_RETURN_IF_ERROR(run.Flush(absl::Minutes(5)));
  }
  OUTFEED_RETURN_IF_ERROR(run.Flush(absl::Minutes(5)));
  PrintSeconds(start);
  return run.Close();
}

absl::Status LogSpiky(const std::string& address, const std::string& name, int64_t points) {
  OUTFEED_ASSIGN_OR_RETURN(
      Run run, Run::Open(name, {.server = address, .system_interval = absl::InfiniteDuration()}));
  const std::vector<float> noise = Noise(1 << 20);
  const int64_t period = points / 20;
  const absl::Time start = absl::Now();
  for (int64_t step = 0; step < points; ++step) {
    const int64_t phase = step % period;
    const float value = phase == 123 ? 100 : phase == period / 2 ? NAN : noise[step % noise.size()];
    run.Log({{"loss", value}}, {.step = step});
    if (step % 2'000'000 == 0) OUTFEED_RETURN_IF_ERROR(run.Flush(absl::Minutes(5)));
  }
  OUTFEED_RETURN_IF_ERROR(run.Close(absl::Minutes(5)));
  PrintSeconds(start);
  return absl::OkStatus();
}

struct Crowd {
  std::string project = "crowd";
  int writers = 0;
  int ranks_per_job = 4;
  int rows_per_second = 10;
};

// Sends each row as a batch of its own, and times its acknowledgement from when it was due.
class PacedWriter {
 public:
  absl::Status Open(const std::string& address, const Crowd& crowd, int index) {
    OUTFEED_ASSIGN_OR_RETURN(
        stream_, OpenStream(address, [this](std::string_view bytes) { Acknowledge(bytes); }));
    v1::IngestRequest request;
    v1::Writer& writer = *request.mutable_hello()->mutable_writer();
    writer.set_id(absl::StrCat("writer", index));
    writer.set_run(absl::StrCat(crowd.project, "/job", index / crowd.ranks_per_job));
    writer.set_rank(index % crowd.ranks_per_job);
    writer.set_world_size(crowd.ranks_per_job);
    writer.set_launch_id("launch");
    stream_->Write(request.SerializeAsString());
    return absl::OkStatus();
  }

  void AwaitGreeting() { absl::MutexLock lock(mutex_, absl::Condition(&greeted_)); }

  void Log(absl::Time due, const float* values) {
    v1::IngestRequest request;
    {
      absl::MutexLock lock(mutex_);
      due_.push_back(due);
      request.mutable_batch()->set_number(due_.size());
    }
    AddRow(request.batch().number(), 10, values, *request.mutable_batch());
    stream_->Write(request.SerializeAsString());
  }

  absl::Status Finish(std::vector<double>& delays_ms) {
    OUTFEED_RETURN_IF_ERROR(stream_->Finish());
    absl::MutexLock lock(mutex_);
    delays_ms.insert(delays_ms.end(), delays_ms_.begin(), delays_ms_.end());
    return absl::OkStatus();
  }

 private:
  void Acknowledge(std::string_view bytes) {
    v1::IngestResponse response;
    if (!response.ParseFromString(bytes)) return;
    absl::MutexLock lock(mutex_);
    greeted_ = true;
    while (delays_ms_.size() < std::min<size_t>(response.durable_number(), due_.size())) {
      delays_ms_.push_back(absl::ToDoubleMilliseconds(absl::Now() - due_[delays_ms_.size()]));
    }
  }

  absl::Mutex mutex_;
  bool greeted_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<absl::Time> due_ ABSL_GUARDED_BY(mutex_);
  std::vector<double> delays_ms_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<MessageStream> stream_;
};

absl::Status LogAsCrowd(const std::string& address, const Crowd& crowd, int64_t seconds) {
  const int count = crowd.writers;
  const int64_t turns_per_second = int64_t{count} * crowd.rows_per_second;
  std::deque<PacedWriter> writers(count);
  for (int i = 0; i < count; ++i) OUTFEED_RETURN_IF_ERROR(writers[i].Open(address, crowd, i));
  for (PacedWriter& writer : writers) writer.AwaitGreeting();
  std::cout << "{\"connected\": true}\n" << std::flush;

  const std::vector<float> noise = Noise(1 << 20);
  const absl::Time start = absl::Now();
  constexpr int kThreads = 4;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int64_t turn = thread; turn < seconds * turns_per_second; turn += kThreads) {
        const absl::Time due = start + absl::Seconds(turn) / turns_per_second;
        absl::SleepFor(due - absl::Now());
        writers[turn % count].Log(due, &noise[turn % 100'000 * 10]);
      }
    });
  }
  threads.clear();
  std::vector<double> delays;
  for (PacedWriter& writer : writers) OUTFEED_RETURN_IF_ERROR(writer.Finish(delays));
  std::ranges::sort(delays);
  std::cout << absl::StrFormat("{\"acknowledged\": %d, \"median_ms\": %f, \"p99_ms\": %f}\n",
                               delays.size(), delays.at(delays.size() / 2),
                               delays.at(delays.size() * 99 / 100));
  return absl::OkStatus();
}

absl::Status Load(const std::vector<std::string>& words) {
  const std::string& mode = words.at(0);
  const std::string& address = words.at(1);
  const int64_t amount = std::stoll(words.back());
  if (mode == "points" || mode == "bytes") return SendBare(address, amount, mode == "points");
  if (mode == "tensors") return LogTensors(address, words.at(2), amount);
  if (mode == "spiky") return LogSpiky(address, words.at(2), amount);
  if (mode == "crowd") return LogAsCrowd(address, {.writers = std::stoi(words.at(2))}, amount);
  if (mode == "jobs") {
    const int ranks = std::stoi(words.at(4));
    return LogAsCrowd(address,
                      {words.at(2), std::stoi(words.at(3)) * ranks, ranks, std::stoi(words.at(5))},
                      amount);
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown load ", mode));
}

}  // namespace
}  // namespace outfeed

int main(int argc, char** argv) {
  const absl::Status status = outfeed::Load({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
