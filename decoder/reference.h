// Slow, plain answers to test the decoder against, and inputs to try.

#ifndef OUTFEED_DECODER_REFERENCE_H_
#define OUTFEED_DECODER_REFERENCE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "decoder/emissions.h"
#include "decoder/path.h"
#include "decoder/search.h"

namespace outfeed::ctc {

using Labels = std::vector<int32_t>;

// Probabilities, frame after frame.
struct Probs {
  int32_t classes = 0;
  std::vector<double> values;

  // A larger `sharpness` gives peakier frames. About `zero_share` of the values are exactly zero.
  static Probs Random(std::mt19937& random, int32_t frames, int32_t classes, double sharpness,
                      double zero_share = 0);

  int32_t frames() const { return static_cast<int32_t>(values.size()) / classes; }
  double at(int32_t frame, int32_t label) const { return values[frame * classes + label]; }
  Emissions View() const;
};

void Feed(const Probs& probs, Search& search);

struct Enumerated {
  double prob = 0;
  // The most probable alignment.
  double best_prob = 0;
  std::vector<TokenSpan> best_spans;
};

// Every label sequence that is possible, found by trying every alignment.
std::map<Labels, Enumerated> Enumerate(const Probs& probs, int32_t blank);

// The textbook search, which scores every extension of every prefix and sorts them. `bonus` is
// added to a prefix's log-probability to rank it. The paths are best first, and have no spans.
std::vector<Path> PlainBeamSearch(const Probs& probs, int32_t blank, size_t width,
                                  const std::function<double(const Labels&)>& bonus = {});

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_REFERENCE_H_
