#ifndef OUTFEED_TENSOR_HISTOGRAM_BUILDER_H_
#define OUTFEED_TENSOR_HISTOGRAM_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tensor/histogram.h"

namespace outfeed {

// Makes the histogram of blocks (see kernels.h) of float or double. Its table spans only the bins
// that the values do, and a few values need no table at all. For one thread.
template <typename T>
class HistogramBuilder {
 public:
  // `largest` is the block's largest finite magnitude. `upcoming` is memory worth prefetching.
  void Add(std::span<const T> block, T largest, std::span<const std::byte> upcoming);

  Histogram Finish() &&;

 private:
  // Counters for a range of bins that grows as needed. It counts normal values only.
  class Table {
   public:
    // The bins of all normal values in `block` must lie from `lowest` to `highest`.
    void Count(std::span<const T> block, int32_t lowest, int32_t highest,
               std::span<const std::byte> upcoming);
    // Adds the counts to `histogram`, with `shift` added to each bin, and starts again.
    void MoveTo(Histogram& histogram, int32_t shift);

   private:
    int32_t last_bin() const;
    void Cover(int32_t lowest, int32_t highest);

    // The first and last rows gather what is not counted: zeros, denormals, NaN and infinities.
    int32_t first_bin_ = 0;
    std::vector<uint32_t> counters_;
  };

  void Flush();

  Histogram histogram_;
  size_t values_since_flush_ = 0;
  Table normals_;
  Table scaled_denormals_;
};

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_HISTOGRAM_BUILDER_H_
