#ifndef OUTFEED_DECODER_VALIDATE_FLAGS_H_
#define OUTFEED_DECODER_VALIDATE_FLAGS_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

namespace outfeed::ctc {

struct ValidateFlags {
  bool verbose = false;
  bool inference = false;
  bool all_paths = false;
  bool normalise = false;
  int32_t beam_width = 3;
  int32_t blank_class = 0;

  // All frames of class 0, then of class 1, and so on.
  std::optional<std::vector<double>> input;
  std::vector<int32_t> input_shape;
  std::optional<std::vector<int32_t>> expected_sequence;
  std::optional<double> expected_log_prob;

  // For a random input.
  uint32_t seed = 42;
  int32_t test_length = 15;
  int32_t num_classes = 4;
  std::optional<int32_t> sequence_length;
};

// The flags; or the exit status, once help or a mistake has been printed.
std::variant<ValidateFlags, int> ParseValidateFlags(int argc, char** argv);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_VALIDATE_FLAGS_H_
