// The three ways to decode, behind one interface that takes a frame at a time.

#ifndef OUTFEED_DECODER_SEARCH_H_
#define OUTFEED_DECODER_SEARCH_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "decoder/frame.h"
#include "decoder/log_add.h"
#include "decoder/path.h"

namespace outfeed::ctc {

class TextScorer;

// Decodes one input. It keeps no frame, and nothing of a prefix that has died, so the input may be
// a stream. One thread at a time may use it.
class Search {
 public:
  virtual ~Search() = default;

  virtual void Step(const Frame& frame) = 0;

  // The best `count` paths if the input ends here, best first. More frames may still follow.
  virtual std::vector<Path> Finish(int32_t count) const = 0;

  // The best path if the input goes on, so that its last word may be unfinished. There is none only
  // if every path has become impossible.
  virtual std::vector<Path> Partial() const = 0;

  // How many labels at the start of the partial path will begin every later path too.
  virtual int32_t CountStableLabels() const = 0;

  // A measure of the memory held, in entries of about 26 bytes. Prefixes that parted long ago share
  // none since, so at worst it grows as the beam's width times the labels.
  virtual int64_t CountNodes() const = 0;
};

// As outfeed.v1.Pruning. The defaults prune nothing.
struct Pruning {
  double token_min_log_prob = kImpossible;
  double beam_threshold = std::numeric_limits<double>::infinity();
  double blank_skip_log_prob = std::numeric_limits<double>::infinity();
  int32_t settle_frames = std::numeric_limits<int32_t>::max();
  // Of prefixes that a scorer will treat alike from now on, keeps only the best. That suits a
  // search for one path, since the others could at best come second.
  bool recombine = false;
};

// In each of these, `blank` must be one of the frames' classes and `width` at least 1.

// The best class of each frame, with repeats merged and then blanks dropped.
std::unique_ptr<Search> NewGreedySearch(int32_t blank);

// Prefix beam search. Without pruning, each frame keeps exactly the `width` best of all carried and
// extended prefixes, though few of those are ever scored. `scorer`, if any, must outlive the
// search and have a token for every class.
std::unique_ptr<Search> NewBeamSearch(int32_t blank, int32_t width, const Pruning& pruning = {},
                                      const TextScorer* scorer = nullptr);

// Prefix beam search with the results of tf.nn.ctc_beam_search_decoder.
std::unique_ptr<Search> NewTensorFlowSearch(int32_t blank, int32_t width);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SEARCH_H_
