#ifndef OUTFEED_TENSOR_HISTOGRAM_H_
#define OUTFEED_TENSOR_HISTOGRAM_H_

#include <cstdint>
#include <vector>

namespace outfeed {

// A magnitude 2^e * (1 + f), with 0 <= f < 1, lies in bin 32 * e + floor(32 * f). The middle of a
// bin is within 1/64 of all that is in it. Denormals have bins of their own, like any other value.
inline constexpr int kBinsPerOctave = 32;
inline constexpr int32_t kLowestBin = -1074 * kBinsPerOctave;
inline constexpr int32_t kHighestBin = 1024 * kBinsPerOctave - 1;

// `magnitude` must be finite and above zero.
int32_t BinOf(double magnitude);
double BinLowerEdge(int32_t bin);
double BinMiddle(int32_t bin);

struct HistogramBin {
  int32_t index = 0;
  uint64_t count = 0;

  bool operator==(const HistogramBin&) const = default;
};

// The finite values other than zero, by sign and magnitude. Each side lists only its occupied bins,
// in ascending order of index.
struct Histogram {
  std::vector<HistogramBin> negative;
  std::vector<HistogramBin> positive;

  void Merge(const Histogram& other);
  bool operator==(const Histogram&) const = default;
};

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_HISTOGRAM_H_
