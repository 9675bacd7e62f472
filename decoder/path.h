#ifndef OUTFEED_DECODER_PATH_H_
#define OUTFEED_DECODER_PATH_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace outfeed::ctc {

// The frames that an alignment gives to one label.
struct TokenSpan {
  int32_t start = 0;
  // Exclusive.
  int32_t end = 0;
  // Where the label is most probable.
  int32_t peak = 0;
  float peak_log_prob = 0;

  static TokenSpan At(int32_t frame, double log_prob) {
    const double lowest = std::numeric_limits<float>::lowest();
    return {frame, frame + 1, frame, static_cast<float>(std::max(log_prob, lowest))};
  }

  // Takes in the frame at `end`.
  void Grow(double log_prob) {
    const TokenSpan next = At(end++, log_prob);
    if (next.peak_log_prob > peak_log_prob) {
      peak = next.peak;
      peak_log_prob = next.peak_log_prob;
    }
  }

  bool operator==(const TokenSpan&) const = default;
};

// A label sequence, with its best alignment.
struct Path {
  std::vector<int32_t> labels;
  // One for each label.
  std::vector<TokenSpan> spans;
  double log_prob = 0;
  // log_prob, plus what a TextScorer adds.
  double score = 0;

  bool operator==(const Path&) const = default;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_PATH_H_
