#include "decoder/service/settings.h"

#include <cmath>
#include <string_view>

#include "absl/strings/str_format.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

constexpr double kMaxScore = 1e6;

absl::Status Require(bool holds, std::string_view name, double value, std::string_view rule) {
  if (holds) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat("%s is %g, but must be %s", name, value, rule));
}

}  // namespace

absl::StatusOr<Pruning> Override(Pruning base, const v1::Pruning& message) {
  if (message.has_token_min_log_prob()) {
    const double value = base.token_min_log_prob = message.token_min_log_prob();
    OUTFEED_RETURN_IF_ERROR(Require(value <= 0, "token_min_log_prob", value, "zero or less"));
  }
  if (message.has_beam_threshold()) {
    const double value = base.beam_threshold = message.beam_threshold();
    OUTFEED_RETURN_IF_ERROR(Require(value >= 0, "beam_threshold", value, "zero or more"));
  }
  if (message.has_blank_skip_prob()) {
    const double value = message.blank_skip_prob();
    OUTFEED_RETURN_IF_ERROR(
        Require(value > 0 && value <= 1, "blank_skip_prob", value, "above 0 and at most 1"));
    base.blank_skip_log_prob = std::log(value);
  }
  if (message.has_settle_frames()) {
    const int32_t value = base.settle_frames = message.settle_frames();
    OUTFEED_RETURN_IF_ERROR(Require(value >= 1, "settle_frames", value, "1 or more"));
  }
  return base;
}

absl::StatusOr<LanguageWeights> Override(LanguageWeights base, const v1::LanguageWeights& message) {
  if (message.has_lm_weight()) base.lm_weight = message.lm_weight();
  if (message.has_word_score()) base.word_score = message.word_score();
  if (message.has_unknown_word_score()) base.unknown_word_score = message.unknown_word_score();
  OUTFEED_RETURN_IF_ERROR(CheckScore("lm_weight", base.lm_weight));
  OUTFEED_RETURN_IF_ERROR(
      Require(base.lm_weight >= 0, "lm_weight", base.lm_weight, "zero or more"));
  OUTFEED_RETURN_IF_ERROR(CheckScore("word_score", base.word_score));
  OUTFEED_RETURN_IF_ERROR(CheckScore("unknown_word_score", base.unknown_word_score));
  return base;
}

absl::Status CheckScore(std::string_view name, double score) {
  return Require(std::abs(score) <= kMaxScore, name, score, "a number within a million of zero");
}

absl::StatusOr<VocabularyStyle> FromProto(v1::VocabularyStyle style) {
  OUTFEED_RETURN_IF_ERROR(Require(v1::VocabularyStyle_IsValid(style), "the vocabulary's style",
                                  static_cast<int>(style), "one of VocabularyStyle"));
  return static_cast<VocabularyStyle>(style);
}

}  // namespace outfeed::ctc
