#include "decoder/text/speller.h"

#include <algorithm>
#include <limits>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::ctc {

Speller::Speller(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
  labels_.reserve(vocabulary.size());
  for (int32_t label = 0; label < vocabulary.size(); ++label) {
    const auto [place, added] = labels_.try_emplace(vocabulary.piece(label), label);
    // A model gives the token "A", never the byte token <0x41>.
    if (!added && vocabulary.token(place->second).starts_with("<0x")) place->second = label;
  }
}

absl::StatusOr<std::vector<int32_t>> Speller::Spell(std::string_view text) const {
  std::string normal = vocabulary_.Normalize(text);
  const bool marks_first_word = vocabulary_.style() == VocabularyStyle::kSentencePiece ||
                                vocabulary_.style() == VocabularyStyle::kWordPiece;
  if (marks_first_word && !normal.empty()) normal.insert(0, " ");
  const std::string_view bytes = normal;

  // For each place in the text, the best way to spell up to it.
  struct Way {
    int32_t count = std::numeric_limits<int32_t>::max();
    int32_t last_label = -1;
  };
  std::vector<Way> ways(bytes.size() + 1);
  ways[0].count = 0;
  size_t furthest = 0;
  for (size_t start = 0; start <= furthest; ++start) {
    if (start > 0 && ways[start].last_label < 0) continue;
    const size_t longest = std::min(vocabulary_.max_piece_bytes(), bytes.size() - start);
    for (size_t length = 1; length <= longest; ++length) {
      const auto found = labels_.find(bytes.substr(start, length));
      if (found == labels_.end()) continue;
      // Ties go to the later start, so that long tokens come first, as tokenizers have them.
      if (ways[start].count < ways[start + length].count) {
        ways[start + length] = {ways[start].count + 1, found->second};
      }
      furthest = std::max(furthest, start + length);
    }
  }
  if (furthest < bytes.size()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the vocabulary cannot spell %s: no token fits at %s", Quoted(text),
                        Quoted(ToUtf8(bytes.substr(furthest)))));
  }
  std::vector<int32_t> labels;
  for (size_t end = bytes.size(); end > 0; end -= vocabulary_.piece(labels.back()).size()) {
    labels.push_back(ways[end].last_label);
  }
  std::ranges::reverse(labels);
  return labels;
}

}  // namespace outfeed::ctc
