// Times Summarize for tests/bench/stats_bench.py.
//
//   summarize_benchmark DTYPE FILE
//
// prints the target, and the nanoseconds that a read pass, the moments and the full summary take
// over the raw elements in FILE. The three take turns, and each one's best time counts.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <vector>

#include "tensor/simd_targets.h"
#include "tensor/summarize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/summarize_benchmark.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace outfeed::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The least that reads every byte: one load and one addition a vector.
uint64_t ReadPass(std::span<const uint64_t> words) {
  const hn::ScalableTag<uint64_t> d;
  const size_t lanes = hn::Lanes(d);
  auto a = hn::Zero(d), b = a;
  for (size_t i = 0; i + 2 * lanes <= words.size(); i += 2 * lanes) {
    a = hn::Add(a, hn::LoadU(d, &words[i]));
    b = hn::Add(b, hn::LoadU(d, &words[i + lanes]));
  }
  return hn::ReduceSum(d, hn::Add(a, b));
}

const char* Target() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace outfeed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace outfeed {
namespace {

HWY_EXPORT(ReadPass);
HWY_EXPORT(Target);

constexpr int kRounds = 60;

void TimeAll(const TensorView& view, std::span<const uint64_t> words) {
  const std::array<std::function<uint64_t()>, 3> passes = {
      [&] { return HWY_DYNAMIC_DISPATCH(ReadPass)(words); },
      [&] { return Summarize(view, {}, SummaryDetail::kMoments)->count; },
      [&] { return Summarize(view)->count; },
  };
  // Enough calls between two readings of the clock, for a small tensor.
  const size_t calls = 1 + 20000 / (1 + view.size());
  std::array<double, 3> best = {1e18, 1e18, 1e18};
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < passes.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      for (size_t call = 0; call < calls; ++call) hwy::PreventElision(passes[i]());
      const std::chrono::duration<double, std::nano> took =
          std::chrono::steady_clock::now() - start;
      best[i] = std::min(best[i], took.count() / calls);
    }
  }
  std::printf("%s %.0f %.0f %.0f\n", HWY_DYNAMIC_DISPATCH(Target)(), best[0], best[1], best[2]);
}

bool Benchmark(std::string_view dtype_name, const std::filesystem::path& path) {
  int number = 1;
  while (DTypeFromNumber(number).ok() && DTypeName(*DTypeFromNumber(number)) != dtype_name)
    ++number;
  const absl::StatusOr<DType> dtype = DTypeFromNumber(number);
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (!dtype.ok() || error) return false;
  std::vector<uint64_t> words(size / sizeof(uint64_t) + 1);
  if (!std::ifstream(path).read(reinterpret_cast<char*>(words.data()), size)) return false;
  const int64_t elements = size / ElementBytes(*dtype);
  const auto view =
      TensorView::Create(*dtype, {{elements}}, std::as_bytes(std::span(words)).first(size));
  if (view.ok()) TimeAll(*view, words);
  return view.ok();
}

}  // namespace
}  // namespace outfeed

int main(int argc, char** argv) {
  if (argc == 3 && outfeed::Benchmark(argv[1], argv[2])) return 0;
  std::fputs("usage: summarize_benchmark DTYPE FILE_OF_RAW_ELEMENTS\n", stderr);
  return 2;
}
#endif  // HWY_ONCE
