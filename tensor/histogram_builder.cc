#include "tensor/histogram_builder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "tensor/kernels.h"

namespace outfeed {
namespace {

// Up to this many values, sorting is quicker than a table.
constexpr size_t kMaxSortedValues = 64;
// Well short of what a counter holds, and often enough that tests reach it.
constexpr size_t kValuesPerFlush = size_t{1} << 22;
// Times 2^64, every denormal is normal.
constexpr int kDenormalOctaves = 64;
constexpr float kDenormalScale = 0x1p64F;

template <typename T>
std::vector<HistogramBin> SortSide(std::span<const T> values, T sign) {
  std::array<int32_t, kMaxSortedValues> bins;
  size_t size = 0;
  for (const T value : values) {
    if (value * sign > 0 && std::isfinite(value)) bins[size++] = BinOf(value * sign);
  }
  std::sort(bins.begin(), bins.begin() + size);
  std::vector<HistogramBin> side;
  side.reserve(size);
  for (const int32_t bin : std::span(bins).first(size)) {
    if (side.empty() || side.back().index != bin) side.push_back({bin, 0});
    ++side.back().count;
  }
  return side;
}

void MergeInto(Histogram& histogram, Histogram part) {
  if (histogram.negative.empty() && histogram.positive.empty()) {
    histogram = std::move(part);
  } else {
    histogram.Merge(part);
  }
}

}  // namespace

template <typename T>
void HistogramBuilder<T>::Add(std::span<const T> block, T largest,
                              std::span<const std::byte> upcoming) {
  if (largest == 0) return;
  if (block.size() <= kMaxSortedValues) {
    MergeInto(histogram_, {.negative = SortSide<T>(block, -1), .positive = SortSide<T>(block, 1)});
    return;
  }
  constexpr T kSmallestNormal = std::numeric_limits<T>::min();
  const T smallest = SmallestMagnitude(block);
  if (largest >= kSmallestNormal) {
    normals_.Count(block, BinOf(std::max(smallest, kSmallestNormal)), BinOf(largest), upcoming);
  }
  if (smallest < kSmallestNormal) {
    std::array<T, kBlockElements> scaled;
    for (size_t i = 0; i < block.size(); ++i) {
      scaled[i] = std::abs(block[i]) < kSmallestNormal ? block[i] * kDenormalScale : 0;
    }
    scaled_denormals_.Count(std::span(scaled).first(block.size()), BinOf(smallest * kDenormalScale),
                            BinOf(kSmallestNormal * kDenormalScale), upcoming);
  }
  values_since_flush_ += block.size();
  if (values_since_flush_ >= kValuesPerFlush) Flush();
}

template <typename T>
Histogram HistogramBuilder<T>::Finish() && {
  Flush();
  return std::move(histogram_);
}

template <typename T>
void HistogramBuilder<T>::Flush() {
  normals_.MoveTo(histogram_, 0);
  scaled_denormals_.MoveTo(histogram_, -kDenormalOctaves * kBinsPerOctave);
  values_since_flush_ = 0;
}

template <typename T>
void HistogramBuilder<T>::Table::Count(std::span<const T> block, int32_t lowest, int32_t highest,
                                       std::span<const std::byte> upcoming) {
  Cover(lowest, highest);
  CountBins(block, first_bin_, last_bin(), counters_.data(), upcoming);
}

template <typename T>
int32_t HistogramBuilder<T>::Table::last_bin() const {
  return first_bin_ + static_cast<int32_t>(counters_.size() / kCountersPerBin) - 1;
}

template <typename T>
void HistogramBuilder<T>::Table::Cover(int32_t lowest, int32_t highest) {
  if (counters_.empty()) {
    first_bin_ = lowest - 1;
    counters_.resize((highest - lowest + 3) * kCountersPerBin);
    return;
  }
  if (lowest > first_bin_ && highest < last_bin()) return;
  // With room to spare, so that a range that keeps widening is seldom copied.
  const int32_t spare = (last_bin() - first_bin_) / 4 + 1;
  const int32_t first = lowest > first_bin_
                            ? first_bin_
                            : std::max(lowest - spare, BinOf(std::numeric_limits<T>::min()) - 1);
  const int32_t last = highest < last_bin()
                           ? last_bin()
                           : std::min(highest + spare, BinOf(std::numeric_limits<T>::max()) + 1);
  std::vector<uint32_t> wider((last - first + 1) * kCountersPerBin);
  std::copy(counters_.begin() + kCountersPerBin, counters_.end() - kCountersPerBin,
            wider.begin() + (first_bin_ + 1 - first) * kCountersPerBin);
  counters_ = std::move(wider);
  first_bin_ = first;
}

template <typename T>
void HistogramBuilder<T>::Table::MoveTo(Histogram& histogram, int32_t shift) {
  if (counters_.empty()) return;
  const int32_t bins = last_bin() - first_bin_ - 1;
  const auto read_side = [&](size_t column) {
    // Writes every bin and keeps the occupied ones: a branch here would often be mispredicted.
    std::vector<HistogramBin> side(bins);
    size_t size = 0;
    for (int32_t row = 1; row <= bins; ++row) {
      const uint32_t* counters = &counters_[row * kCountersPerBin + column];
      const uint32_t count = std::accumulate(counters, counters + kCountersPerSign, uint32_t{0});
      side[size] = {first_bin_ + row + shift, count};
      size += count != 0 ? 1 : 0;
    }
    return std::vector<HistogramBin>(side.begin(), side.begin() + size);
  };
  MergeInto(histogram, {.negative = read_side(kCountersPerSign), .positive = read_side(0)});
  counters_.clear();
}

template class HistogramBuilder<float>;
template class HistogramBuilder<double>;

}  // namespace outfeed
