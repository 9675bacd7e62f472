#include "tensor/histogram.h"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace outfeed {
namespace {

constexpr int kBinBits = std::countr_zero(unsigned{kBinsPerOctave});

// The magnitude that lies `part` of the way through a bin.
double PointInBin(int32_t bin, double part) {
  return std::ldexp(1 + ((bin & (kBinsPerOctave - 1)) + part) / kBinsPerOctave, bin >> kBinBits);
}

void MergeSide(const std::vector<HistogramBin>& other, std::vector<HistogramBin>& side) {
  if (other.empty()) return;
  std::vector<HistogramBin> merged;
  merged.reserve(side.size() + other.size());
  auto next = side.cbegin();
  for (HistogramBin bin : other) {
    while (next != side.end() && next->index < bin.index) merged.push_back(*next++);
    if (next != side.end() && next->index == bin.index) bin.count += (next++)->count;
    merged.push_back(bin);
  }
  merged.insert(merged.end(), next, side.cend());
  side = std::move(merged);
}

}  // namespace

int32_t BinOf(double magnitude) {
  constexpr int kFractionBits = std::numeric_limits<double>::digits - 1;
  constexpr int kBias = std::numeric_limits<double>::max_exponent - 1;
  const auto bits = std::bit_cast<uint64_t>(magnitude);
  if (bits >> kFractionBits == 0) {
    // The bits of a denormal count multiples of the smallest one.
    return bits == 0 ? kLowestBin : kLowestBin + BinOf(static_cast<double>(bits));
  }
  return static_cast<int32_t>(bits >> (kFractionBits - kBinBits)) - kBias * kBinsPerOctave;
}

double BinLowerEdge(int32_t bin) { return PointInBin(bin, 0); }

double BinMiddle(int32_t bin) {
  // Among the smallest denormals a bin holds one value, and its middle may round to the next.
  const double middle = PointInBin(bin, 0.5);
  return BinOf(middle) == bin ? middle : BinLowerEdge(bin);
}

void Histogram::Merge(const Histogram& other) {
  MergeSide(other.negative, negative);
  MergeSide(other.positive, positive);
}

}  // namespace outfeed
