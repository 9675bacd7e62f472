#ifndef OUTFEED_DECODER_VALIDATE_PROBLEM_H_
#define OUTFEED_DECODER_VALIDATE_PROBLEM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "decoder/emissions.h"
#include "decoder/validate/flags.h"

namespace outfeed::ctc {

// What ctc_model_validate works on.
struct Problem {
  int32_t frames = 0;
  int32_t classes = 0;
  int32_t blank = 0;
  // Frame after frame.
  std::vector<double> probs;
  // The true labels, if they are known. Not checked.
  std::optional<std::vector<int32_t>> labels;

  // The flags' --input; or a random one that favours random labels.
  static absl::StatusOr<Problem> Create(const ValidateFlags& flags);

  // Borrows `probs`.
  absl::StatusOr<Emissions> View() const;
};

struct Loss {
  double value = 0;
  // With respect to the logits whose softmax is the problem's probabilities, and laid out as they.
  std::vector<double> gradient;
};

// The CTC loss of the problem's labels, by the forward-backward algorithm.
absl::StatusOr<Loss> ComputeLoss(const Problem& problem);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_VALIDATE_PROBLEM_H_
