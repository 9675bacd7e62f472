// Vectorised passes over the values of one frame, which may not be empty.

#ifndef OUTFEED_DECODER_FRAME_KERNELS_H_
#define OUTFEED_DECODER_FRAME_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace outfeed::ctc {

struct Extremes {
  double min = 0;
  double max = 0;
  // If so, the others mean nothing.
  bool has_nan = false;
};

template <typename T>
struct ValueKernels {
  Extremes (*find_extremes)(std::span<const T> values);
  // The sum of exp(value - max), where `max` is the largest value and finite.
  double (*sum_exp)(std::span<const T> values, T max);
  // Writes the indexes of the first `limit` values that are at least `floor`, in order, and
  // returns how many there were.
  size_t (*select)(std::span<const T> values, T floor, size_t limit, int32_t* indexes);
};

struct FrameKernels {
  ValueKernels<float> floats;
  ValueKernels<double> doubles;
};

// Those for the best instruction set that this CPU has.
const FrameKernels& BestFrameKernels();

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_FRAME_KERNELS_H_
