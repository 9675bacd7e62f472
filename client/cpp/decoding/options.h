// The arguments of Client's decoding methods. proto/outfeed/v1/ctc.proto describes each field.

#ifndef OUTFEED_CLIENT_CPP_DECODING_OPTIONS_H_
#define OUTFEED_CLIENT_CPP_DECODING_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "outfeed/v1/ctc.pb.h"
#include "tensor/row_mask.h"

namespace outfeed {

// What emissions mean. Give `kind` and `blank`, or a `model` that has them.
struct EmissionFormat {
  v1::EmissionKind kind = v1::EMISSION_KIND_UNSPECIFIED;
  // A negative class counts from the end.
  std::optional<int32_t> blank;
  // One token for each class. Without it, results have labels but no text.
  std::vector<std::string> vocabulary;
  v1::VocabularyStyle vocabulary_style = v1::VOCABULARY_STYLE_UNSPECIFIED;
  // A model in the server's config.
  std::string model;
};

// What is absent is left to the model, or to the server's default.
struct DecodeOptions {
  v1::DecodeMethod method = v1::DECODE_METHOD_BEAM;
  std::optional<int32_t> beam_width;
  std::optional<int32_t> top_paths;
  // What each text adds to the score whenever it occurs in full.
  std::map<std::string, double> hotwords;
  // Makes each log_prob the exact sum over all alignments, and ranks again.
  bool rescore = false;

  // The language model's terms in the score.
  std::optional<double> lm_weight;
  std::optional<double> word_score;
  std::optional<double> unknown_word_score;

  // Pruning.
  std::optional<double> token_min_log_prob;
  std::optional<double> beam_threshold;
  std::optional<double> blank_skip_prob;
  std::optional<int32_t> settle_frames;
};

// Which parts of a padded batch are real.
struct BatchLayout {
  // The real frames of each row; or empty if all are.
  std::vector<int64_t> lengths;
  RowMask mask;
  // The shape is [frames, rows, classes], and not [rows, frames, classes].
  bool time_major = false;
};

// Labels without blanks, or text if there is a vocabulary.
using Transcript = std::variant<std::vector<int32_t>, std::string>;

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_DECODING_OPTIONS_H_
