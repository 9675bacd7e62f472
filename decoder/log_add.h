// Sums of probabilities that are held as logarithms.

#ifndef OUTFEED_DECODER_LOG_ADD_H_
#define OUTFEED_DECODER_LOG_ADD_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace outfeed::ctc {

// The logarithm of a probability of zero.
inline constexpr double kImpossible = -std::numeric_limits<double>::infinity();

// Gives log(exp(a) + exp(b)) within 1e-10, several times faster than the C library can, from a
// table of polynomials for log(1 + exp(-gap)). Immutable.
class LogAdder {
 public:
  static const LogAdder& Get();

  double operator()(double a, double b) const {
    const double larger = std::max(a, b);
    const double place = std::abs(a - b) * kPiecesPerUnit;
    if (!(place < kPieces)) return larger;  // Also if both are impossible, which gives NaN.
    const int piece = static_cast<int>(place);
    const double x = place - piece - 0.5;
    const double square = x * x;
    const Polynomial& c = pieces_[piece];
    return larger + (c[0] + c[1] * x + square * (c[2] + c[3] * x + square * (c[4] + c[5] * x)));
  }

 private:
  using Polynomial = std::array<double, 6>;
  static constexpr int kPiecesPerUnit = 8;
  static constexpr int kPieces = 32 * kPiecesPerUnit;  // Past that, the smaller adds under 2e-14.

  LogAdder();

  std::array<Polynomial, kPieces> pieces_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LOG_ADD_H_
