#ifndef OUTFEED_DECODER_TEXT_VOCABULARY_H_
#define OUTFEED_DECODER_TEXT_VOCABULARY_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "decoder/path.h"

namespace outfeed::ctc {

// The numbers are those of outfeed.v1.VocabularyStyle, which describes each.
enum class VocabularyStyle {
  kDetect = 0,
  kCharacters = 1,
  kDelimited = 2,
  kSentencePiece = 3,
  kWordPiece = 4,
};

struct TimedWord {
  std::string text;
  int32_t start = 0;
  // Exclusive.
  int32_t end = 0;
  double confidence = 1;
};

// The text that each class stands for. Immutable.
class Vocabulary {
 public:
  static constexpr size_t kMaxTokenBytes = 256;

  // `tokens` has one for each class. The one at `blank`, if that is among them, is ignored.
  static absl::StatusOr<Vocabulary> Create(std::vector<std::string> tokens, int32_t blank,
                                           VocabularyStyle style = VocabularyStyle::kDetect);

  int32_t size() const { return static_cast<int32_t>(tokens_.size()); }
  int32_t blank() const { return blank_; }
  // Never kDetect.
  VocabularyStyle style() const { return style_; }
  const std::string& token(int32_t label) const { return tokens_[label]; }

  // The bytes that a label adds to the text, with a space wherever it separates words. This is all
  // that the rest of the decoder knows of styles.
  std::string_view piece(int32_t label) const { return pieces_[label]; }
  size_t max_piece_bytes() const { return max_piece_bytes_; }
  // 0 if the vocabulary cannot separate words.
  int32_t max_piece_spaces() const { return max_piece_spaces_; }

  // Always valid UTF-8.
  std::string Text(std::span<const int32_t> labels) const;
  // What the text of any sequence that begins with `labels` begins with.
  std::string StableText(std::span<const int32_t> labels) const;
  std::vector<TimedWord> Words(const Path& path) const;

  // A user's text as Text would give it: spaced alike, with its accents composed or apart as
  // the tokens have them and, if the vocabulary has only one case, in that case.
  std::string Normalize(std::string_view text) const;

 private:
  Vocabulary() = default;

  std::string Join(std::span<const int32_t> labels) const;
  // Changes only the letters A to Z.
  std::string InOwnCase(std::string text) const;

  std::vector<std::string> tokens_;
  std::vector<std::string> pieces_;
  // The characters of the pieces.
  absl::flat_hash_set<std::string> alphabet_;
  int32_t blank_ = 0;
  VocabularyStyle style_ = VocabularyStyle::kCharacters;
  size_t max_piece_bytes_ = 0;
  int32_t max_piece_spaces_ = 0;
  bool has_lower_case_ = false;
  bool has_upper_case_ = false;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_TEXT_VOCABULARY_H_
