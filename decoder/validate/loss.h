#ifndef OUTFEED_DECODER_VALIDATE_LOSS_H_
#define OUTFEED_DECODER_VALIDATE_LOSS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "decoder/validate/problem.h"

namespace outfeed::ctc {

struct Loss {
  double value = 0;
  // With respect to the logits whose softmax is the problem's probabilities, and laid out as they.
  std::vector<double> gradient;
};

// The CTC loss of the problem's labels, by the forward-backward algorithm.
absl::StatusOr<Loss> ComputeLoss(const Problem& problem);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_VALIDATE_LOSS_H_
