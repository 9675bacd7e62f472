#include "decoder/log_add.h"

#include <cmath>

namespace outfeed::ctc {

const LogAdder& LogAdder::Get() {
  static const LogAdder adder;
  return adder;
}

// Each piece is the Taylor series about its middle, where every derivative is a polynomial in the
// smaller term's share of the sum.
LogAdder::LogAdder() {
  for (int piece = 0; piece < kPieces; ++piece) {
    const double gap = (piece + 0.5) / kPiecesPerUnit;
    const double share = 1 / (1 + std::exp(gap));
    const double spread = share * (1 - share);
    const Polynomial derivatives = {std::log1p(std::exp(-gap)),
                                    -share,
                                    spread,
                                    spread * (2 * share - 1),
                                    spread * (1 - 6 * spread),
                                    spread * (2 * share - 1) * (1 - 12 * spread)};
    double scale = 1;
    for (int power = 0; power < std::ssize(derivatives); ++power) {
      pieces_[piece][power] = derivatives[power] * scale;
      scale /= (power + 1) * kPiecesPerUnit;
    }
  }
}

}  // namespace outfeed::ctc
