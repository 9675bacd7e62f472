// The vector loops of Summarize, under Highway's dynamic dispatch. Each works on one block: from
// 1 to kBlockElements floats or doubles, few enough to stay in the first-level cache.

#ifndef OUTFEED_TENSOR_KERNELS_H_
#define OUTFEED_TENSOR_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace outfeed {

inline constexpr size_t kBlockElements = 2048;

struct BlockSums {
  // Of each value's distance from the block's first. That one lies within sqrt(kBlockElements)
  // standard deviations of the mean, which bounds what taking the mean out of these can cancel.
  double sum = 0;
  double sum_squares = 0;
  double min = 0;
  double max = 0;
  size_t zero_count = 0;
};

// If any value is not finite, neither is `sum_squares`, and the rest means nothing.
template <typename T>
BlockSums SumBlock(std::span<const T> block);

struct NonFiniteCounts {
  size_t nan = 0;
  size_t pos_inf = 0;
  size_t neg_inf = 0;

  size_t total() const { return nan + pos_inf + neg_inf; }
};

// Copies a block to `out`, which has room for kBlockElements, with `substitute` for each value that
// is not finite.
template <typename T>
NonFiniteCounts ReplaceNonFinite(std::span<const T> block, T substitute, T* out);

// The smallest magnitude above zero, or infinity. NaN is passed over.
template <typename T>
T SmallestMagnitude(std::span<const T> block);

// A table of counters has a row for each bin: some counters for the positive values, then as many
// for the negative. Neighbouring values use different ones, so that no count waits for the last.
inline constexpr size_t kCountersPerSign = 4;
inline constexpr size_t kCountersPerBin = 2 * kCountersPerSign;

// Counts each value in the row of its bin, from `first_bin` to `last_bin`; the two end rows also
// take all that lies beyond them. Bins are read off the bits, so they hold for normal values only.
// Meanwhile it prefetches `upcoming`.
template <typename T>
void CountBins(std::span<const T> block, int32_t first_bin, int32_t last_bin, uint32_t* table,
               std::span<const std::byte> upcoming);

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_KERNELS_H_
