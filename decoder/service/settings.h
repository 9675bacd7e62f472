// The settings that both a model's config and a request can give: checked, and with their defaults.

#ifndef OUTFEED_DECODER_SERVICE_SETTINGS_H_
#define OUTFEED_DECODER_SERVICE_SETTINGS_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "decoder/language/text_scorer.h"
#include "decoder/search.h"
#include "decoder/text/vocabulary.h"
#include "outfeed/v1/ctc.pb.h"

namespace outfeed::ctc {

// Each of these returns `base` with the fields that `message` has in place of its own.
absl::StatusOr<Pruning> Override(Pruning base, const v1::Pruning& message);
absl::StatusOr<LanguageWeights> Override(LanguageWeights base, const v1::LanguageWeights& message);

inline constexpr LanguageWeights kLanguageModelWeights = {
    .lm_weight = 0.5, .word_score = 1, .unknown_word_score = -10};

// For any number that is added to scores, which must stay finite.
absl::Status CheckScore(std::string_view name, double score);

absl::StatusOr<VocabularyStyle> FromProto(v1::VocabularyStyle style);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_SETTINGS_H_
