#include "decoder/text/vocabulary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "decoder/text/words.h"
#include "formats/text/utf8.h"
#include "utf8proc.h"

namespace outfeed::ctc {
namespace {

constexpr std::string_view kWordStart = "\u2581";
constexpr std::string_view kWordGoesOn = "##";
constexpr std::array<std::string_view, 6> kSilentMarkers = {"<s>",   "</s>",  "<pad>",
                                                            "[PAD]", "[CLS]", "[SEP]"};

bool IsBracketed(std::string_view token) {
  return token.size() > 2 && ((token.front() == '<' && token.back() == '>') ||
                              (token.front() == '[' && token.back() == ']'));
}

VocabularyStyle DetectStyle(std::span<const std::string> tokens, int32_t blank) {
  bool has_continuation = false;
  bool has_bar = false;
  bool has_space = false;
  for (int32_t label = 0; label < std::ssize(tokens); ++label) {
    if (label == blank) continue;
    const std::string_view token = tokens[label];
    if (token.starts_with(kWordStart)) return VocabularyStyle::kSentencePiece;
    has_continuation |= token.starts_with(kWordGoesOn) && token != kWordGoesOn;
    has_bar |= token == "|";
    has_space |= token == " ";
  }
  if (has_continuation) return VocabularyStyle::kWordPiece;
  return has_bar && !has_space ? VocabularyStyle::kDelimited : VocabularyStyle::kCharacters;
}

std::string PieceOf(std::string_view token, VocabularyStyle style) {
  if (IsBracketed(token) && std::ranges::count(kSilentMarkers, token) > 0) return "";
  if (style == VocabularyStyle::kDelimited && token == "|") return " ";
  if (style == VocabularyStyle::kWordPiece && !token.empty()) {
    if (token.starts_with(kWordGoesOn)) return std::string(token.substr(kWordGoesOn.size()));
    return " " + std::string(token);
  }
  if (style == VocabularyStyle::kSentencePiece) {
    std::string byte;
    if (token.size() == 6 && token.starts_with("<0x") && token.back() == '>' &&
        absl::HexStringToBytes(token.substr(3, 2), &byte)) {
      return byte;
    }
    return absl::StrReplaceAll(token, {{kWordStart, " "}});
  }
  return std::string(token);
}

// The ways in which Unicode can write `text`: as it is, composed (NFC) and decomposed (NFD).
std::array<std::string, 3> EquivalentsOf(const std::string& text) {
  const auto in_form = [&](utf8proc_option_t form) {
    uint8_t* bytes = nullptr;
    const auto size =
        utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &bytes, form);
    const std::unique_ptr<uint8_t, decltype(&free)> owner(bytes, free);
    return size < 0 ? text : std::string(bytes, bytes + size);
  };
  return {text, in_form(UTF8PROC_COMPOSE), in_form(UTF8PROC_DECOMPOSE)};
}

std::string InOtherCase(char32_t character) {
  const auto code = static_cast<int32_t>(character);
  const int32_t lower = utf8proc_tolower(code);
  uint8_t bytes[4];
  const auto size = utf8proc_encode_char(lower != code ? lower : utf8proc_toupper(code), bytes);
  return {bytes, bytes + size};
}

}  // namespace

absl::StatusOr<Vocabulary> Vocabulary::Create(std::vector<std::string> tokens, int32_t blank,
                                              VocabularyStyle style) {
  Vocabulary vocabulary;
  vocabulary.blank_ = blank;
  vocabulary.style_ = style == VocabularyStyle::kDetect ? DetectStyle(tokens, blank) : style;
  vocabulary.pieces_.resize(tokens.size());
  for (int32_t label = 0; label < std::ssize(tokens); ++label) {
    if (tokens[label].size() > kMaxTokenBytes) {
      return absl::InvalidArgumentError(
          absl::StrFormat("token %d of the vocabulary has %d bytes, but the limit is %d", label,
                          tokens[label].size(), kMaxTokenBytes));
    }
    if (label == blank) continue;
    const std::string& piece = vocabulary.pieces_[label] =
        PieceOf(tokens[label], vocabulary.style_);
    vocabulary.max_piece_bytes_ = std::max(vocabulary.max_piece_bytes_, piece.size());
    vocabulary.max_piece_spaces_ =
        std::max<int32_t>(vocabulary.max_piece_spaces_, std::ranges::count(piece, ' '));
    if (IsBracketed(tokens[label])) continue;  // <unk> says nothing of the alphabet's case.
    for (std::string_view rest = piece; !rest.empty(); ConsumeCharacter(rest)) {
      vocabulary.alphabet_.emplace(FirstCharacter(rest));
    }
    for (const char byte : piece) {
      vocabulary.has_lower_case_ |= absl::ascii_islower(byte);
      vocabulary.has_upper_case_ |= absl::ascii_isupper(byte);
    }
  }
  vocabulary.tokens_ = std::move(tokens);
  return vocabulary;
}

std::string Vocabulary::Join(std::span<const int32_t> labels) const {
  const bool keeps_spacing = style_ == VocabularyStyle::kCharacters;
  std::string text;
  for (const int32_t label : labels) {
    for (const char byte : pieces_[label]) {
      if (byte != ' ' || keeps_spacing || !(text.empty() || text.back() == ' ')) text += byte;
    }
  }
  if (!keeps_spacing && text.ends_with(' ')) text.pop_back();
  return text;
}

std::string Vocabulary::Text(std::span<const int32_t> labels) const { return ToUtf8(Join(labels)); }

std::string Vocabulary::StableText(std::span<const int32_t> labels) const {
  return ToUtf8(DropUnfinishedCharacter(Join(labels)));
}

std::vector<TimedWord> Vocabulary::Words(const Path& path) const {
  std::vector<TimedWord> words;
  bool in_word = false;
  for (size_t i = 0; i < path.labels.size(); ++i) {
    const TokenSpan& span = path.spans[i];
    const double confidence = std::exp(double{span.peak_log_prob});
    for (const char byte : pieces_[path.labels[i]]) {
      const bool was_in_word = std::exchange(in_word, byte != ' ');
      if (!in_word) continue;
      if (!was_in_word) words.push_back({.start = span.start, .confidence = confidence});
      TimedWord& word = words.back();
      word.text += byte;
      word.end = span.end;
      word.confidence = std::min(word.confidence, confidence);
    }
  }
  for (TimedWord& word : words) word.text = ToUtf8(word.text);
  return words;
}

std::string Vocabulary::Normalize(std::string_view text) const {
  std::string normal(text);
  if (style_ == VocabularyStyle::kDelimited) std::ranges::replace(normal, '|', ' ');
  if (style_ != VocabularyStyle::kCharacters) normal = absl::StrJoin(SplitWords(normal), " ");
  if (std::ranges::all_of(normal, absl::ascii_isascii)) return InOwnCase(std::move(normal));
  std::optional<std::string> as_given;
  for (std::string& form : EquivalentsOf(normal)) {
    std::string spelled;
    bool is_known = true;
    form = InOwnCase(std::move(form));
    for (std::string_view rest = form; !rest.empty();) {
      std::string letter(FirstCharacter(rest));
      const char32_t code = ConsumeCharacter(rest).value_or(0);
      if (code >= 0x80 && !alphabet_.contains(letter)) {
        std::string other = InOtherCase(code);
        const bool fits = !(has_lower_case_ && has_upper_case_) && alphabet_.contains(other);
        if (fits) letter = std::move(other);
        is_known &= fits;
      }
      spelled += letter;
    }
    if (is_known) return spelled;
    if (!as_given) as_given = std::move(spelled);
  }
  return *std::move(as_given);
}

std::string Vocabulary::InOwnCase(std::string text) const {
  if (has_lower_case_ && !has_upper_case_) absl::AsciiStrToLower(&text);
  if (has_upper_case_ && !has_lower_case_) absl::AsciiStrToUpper(&text);
  return text;
}

}  // namespace outfeed::ctc
