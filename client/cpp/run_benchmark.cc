// Logs rows of noisy losses to OUTFEED_SERVER, and prints as JSON what the calls cost and how soon
// all was durable. `./run bench cpp_client` drives it.
//
//   run_benchmark RUN SERIES ROWS

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/logging/run.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// A flush now and then keeps the time that calls would wait at a limit out of their cost.
constexpr int64_t kPointsPerFlush = 20'000'000;

double CpuSeconds(clockid_t clock) {
  timespec used{};
  clock_gettime(clock, &used);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(used));
}

absl::Status Measure(std::string_view name, int64_t series, int64_t rows) {
  std::vector<std::string> names(series);
  std::vector<Scalar> row;
  row.reserve(series);
  for (int64_t i = 0; i < series; ++i) {
    row.emplace_back(names[i] = absl::StrCat("train/layer", i, "/loss"), 0);
  }
  std::mt19937 random(std::random_device{}());
  std::normal_distribution<float> loss(2, 0.1F);
  std::vector<float> noise(1 << 20);
  std::ranges::generate(noise, [&] { return loss(random); });

  OUTFEED_ASSIGN_OR_RETURN(Run run, Run::Open(name, {.config = {{"series", series}}}));
  OUTFEED_RETURN_IF_ERROR(run.Flush());
  const absl::Time start = absl::Now();
  const double thread_start = CpuSeconds(CLOCK_THREAD_CPUTIME_ID);
  const double process_start = CpuSeconds(CLOCK_PROCESS_CPUTIME_ID);
  const int64_t rows_per_flush = std::max<int64_t>(kPointsPerFlush / (series + 5), 1);
  size_t drawn = 0;
  for (int64_t first = 0; first < rows; first += rows_per_flush) {
    for (int64_t step = first; step < std::min(rows, first + rows_per_flush); ++step) {
      for (Scalar& scalar : row) scalar.value = noise[drawn++ & (noise.size() - 1)];
      run.Log(row, {.step = step});
    }
    OUTFEED_RETURN_IF_ERROR(run.Flush(absl::Minutes(10)));
  }
  const Json result = Json::Object({
      {"points", rows * series},
      {"seconds", absl::ToDoubleSeconds(absl::Now() - start)},
      {"caller_cpu_seconds", CpuSeconds(CLOCK_THREAD_CPUTIME_ID) - thread_start},
      {"client_cpu_seconds", CpuSeconds(CLOCK_PROCESS_CPUTIME_ID) - process_start},
  });
  std::cout << result.text() << '\n';
  return run.Close();
}

}  // namespace
}  // namespace outfeed

int main(int argc, char** argv) {
  int64_t series = 0, rows = 0;
  if (argc != 4 || !absl::SimpleAtoi(argv[2], &series) || !absl::SimpleAtoi(argv[3], &rows) ||
      series < 1) {
    std::cerr << "usage: run_benchmark RUN SERIES ROWS\n";
    return 2;
  }
  const absl::Status status = outfeed::Measure(argv[1], series, rows);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
