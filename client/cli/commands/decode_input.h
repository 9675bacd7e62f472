// What `decode`, `align` and `score` have in common: a file of emissions, what they mean, and
// where they are decoded.

#ifndef OUTFEED_CLIENT_CLI_COMMANDS_DECODE_INPUT_H_
#define OUTFEED_CLIENT_CLI_COMMANDS_DECODE_INPUT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/command.h"
#include "client/cli/commands/decode_engine.h"
#include "client/cpp/decoding/options.h"
#include "tensor/tensor.h"

namespace outfeed::cli {

// Whole numbers separated by commas or spaces, with or without brackets around them all.
Setter IntoList(std::vector<int64_t>& target, int64_t lowest, int64_t highest);

// The names of the API's enums, as Python spells them, in the order of their numbers from 1.
inline const std::vector<std::string> kKindNames = {"logits", "log_probs", "probs"};
inline const std::vector<std::string> kStyleNames = {"characters", "delimited", "sentence_piece",
                                                     "word_piece"};

class DecodeInput {
 public:
  // Their setters point into this object.
  std::vector<Parameter> Parameters();
  // For `decode` alone.
  std::vector<Parameter> LanguageParameters();

  // Checks the parameters, and reads every file that they name but the emissions.
  absl::StatusOr<DecodeEngine> MakeEngine(const Context& context);
  // After that, so that it can refuse columns whose headings are the tokens in another order.
  absl::StatusOr<Tensor> ReadFile() const;
  const TextEncoding& encoding() const { return encoding_; }

 private:
  absl::Status CheckUsage() const;

  std::string file_;
  TextEncoding encoding_;
  bool local_ = false;
  EmissionFormat format_;
  std::optional<std::string> vocabulary_file_;
  std::string language_model_file_;
  std::string lexicon_file_;
  bool lexicon_from_language_model_ = false;
};

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMMANDS_DECODE_INPUT_H_
