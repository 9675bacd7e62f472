// Levenshtein distance, and the parts of character and word error rates.

#ifndef OUTFEED_DECODER_TEXT_EDIT_DISTANCE_H_
#define OUTFEED_DECODER_TEXT_EDIT_DISTANCE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace outfeed::ctc {

// Characters are Unicode code points, spaces included except at either end. Words lie between
// ASCII white space. Neither case nor punctuation is changed.
enum class TextUnit { kCharacters, kWords };

// An error rate is the sum of the edits over the sum of the lengths, never a mean of rates.
struct ErrorCount {
  int64_t edits = 0;
  int64_t reference_length = 0;

  bool operator==(const ErrorCount&) const = default;
};

// The fewest substitutions, deletions and insertions that turn one into the other.
int64_t EditDistance(std::span<const int32_t> a, std::span<const int32_t> b);

ErrorCount CountErrors(std::string_view reference, std::string_view hypothesis, TextUnit unit);

// The numbers are those of outfeed.v1.EditKind.
enum class EditKind { kMatch = 1, kSubstitution = 2, kDeletion = 3, kInsertion = 4 };

// A run of units that fare alike. Words are joined by one space.
struct Edit {
  EditKind kind = EditKind::kMatch;
  std::string reference;
  std::string hypothesis;

  bool operator==(const Edit&) const = default;
};

// A shortest way from the reference to the hypothesis, in order. Memory is linear in their lengths.
std::vector<Edit> AlignTexts(std::string_view reference, std::string_view hypothesis,
                             TextUnit unit);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_TEXT_EDIT_DISTANCE_H_
