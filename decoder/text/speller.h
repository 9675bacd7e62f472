#ifndef OUTFEED_DECODER_TEXT_SPELLER_H_
#define OUTFEED_DECODER_TEXT_SPELLER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "decoder/text/vocabulary.h"

namespace outfeed::ctc {

// Turns text into labels. It borrows the vocabulary. Immutable.
class Speller {
 public:
  explicit Speller(const Vocabulary& vocabulary);

  // The fewest labels that give `text`, once normalised. Fails, naming the place, if none do.
  absl::StatusOr<std::vector<int32_t>> Spell(std::string_view text) const;

 private:
  const Vocabulary& vocabulary_;
  absl::flat_hash_map<std::string_view, int32_t> labels_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_TEXT_SPELLER_H_
