#ifndef OUTFEED_DECODER_PREFIX_SEARCH_H_
#define OUTFEED_DECODER_PREFIX_SEARCH_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "decoder/beam.h"
#include "decoder/search.h"

namespace outfeed::ctc {

// What the two beam searches share: all but the choice of each frame's winners.
class PrefixSearch : public Search {
 public:
  std::vector<Path> Finish(int32_t count) const final { return beam_.Finish(count); }
  std::vector<Path> Partial() const final { return beam_.Partial(); }
  int32_t CountStableLabels() const final { return beam_.CountStableLabels(); }
  int64_t CountNodes() const final { return beam_.CountNodes(); }

 protected:
  struct Label {
    double log_prob = 0;
    int32_t index = 0;
  };

  PrefixSearch(int32_t blank, int32_t width, const TextScorer* scorer)
      : blank_(blank), width_(width), beam_(blank, scorer) {}

  // The bound that makes the search fast: no label of a lower log-probability can lift a prefix
  // that scores `best` past `threshold`. It errs low, by more than rounding can.
  static double LeastUsefulLogProb(double best, double threshold) {
    return threshold - best - 1e-12 * std::abs(threshold);
  }

  const int32_t blank_;
  const size_t width_;
  Beam beam_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_PREFIX_SEARCH_H_
