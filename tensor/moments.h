#ifndef OUTFEED_TENSOR_MOMENTS_H_
#define OUTFEED_TENSOR_MOMENTS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace outfeed {

// Holds any 64-bit integer exactly, and the square of any double without overflow or underflow.
using WideFloat = long double;
static_assert(std::numeric_limits<WideFloat>::digits >= 64 &&
              std::numeric_limits<WideFloat>::max_exponent >= 4096);

// The mean and spread of some finite values, in a form that merges without cancellation.
struct Moments {
  uint64_t count = 0;
  // The mean is `anchor + offset`. As the anchor lies among the values, the offset is on the scale
  // of their spread, and keeps its precision however far from zero they are.
  WideFloat anchor = 0;
  WideFloat offset = 0;
  // The sum of squared distances from the mean.
  WideFloat squares = 0;

  // From the sums of (x - anchor) and of its square. `count` must be above zero.
  static Moments FromSums(uint64_t count, WideFloat anchor, WideFloat sum, WideFloat sum_squares) {
    const WideFloat offset = sum / count;
    return {count, anchor, offset, std::max<WideFloat>(0, sum_squares - sum * offset)};
  }

  // The pairwise update of Chan, Golub and LeVeque.
  void Merge(const Moments& other) {
    if (other.count == 0) return;
    if (count == 0) {
      *this = other;
      return;
    }
    const WideFloat gap = (other.anchor - anchor) + (other.offset - offset);
    const WideFloat share = other.count / (static_cast<WideFloat>(count) + other.count);
    offset += gap * share;
    squares += other.squares + gap * gap * share * count;
    count += other.count;
  }

  // Rounding must carry neither result out of range, hence the limits. Both need a count.
  double Mean(double min, double max) const {
    return static_cast<double>(std::clamp<WideFloat>(anchor + offset, min, max));
  }
  double Std() const {
    return static_cast<double>(
        std::min<WideFloat>(std::sqrt(squares / count), std::numeric_limits<double>::max()));
  }
};

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_MOMENTS_H_
