#include "decoder/language/hotwords.h"

#include <algorithm>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "decoder/text/speller.h"
#include "decoder/text/words.h"
#include "formats/text/utf8.h"

namespace outfeed::ctc {
namespace {

// Thai, Lao, Myanmar, Khmer, Chinese and Japanese. UTF-8 sorts as its code points do.
bool IsWrittenWithoutSpaces(std::string_view character) {
  const auto within = [&](std::string_view first, std::string_view last) {
    return character >= first && character <= last;
  };
  return within("\u0E00", "\u0EFF") || within("\u1000", "\u109F") || within("\u1780", "\u17FF") ||
         within("\u2E80", "\u9FFF") || within("\uF900", "\uFAFF") ||
         within("\U00020000", "\U0003FFFF");
}

// The phrase, with a space at each end that must be the end of a word.
std::string PatternOf(std::string_view phrase, const Vocabulary& vocabulary) {
  if (vocabulary.max_piece_spaces() == 0) return std::string(phrase);
  std::string_view last;
  for (std::string_view rest = phrase; !rest.empty(); rest.remove_prefix(last.size())) {
    last = FirstCharacter(rest);
  }
  return absl::StrCat(IsWrittenWithoutSpaces(FirstCharacter(phrase)) ? "" : " ", phrase,
                      IsWrittenWithoutSpaces(last) ? "" : " ");
}

}  // namespace

absl::StatusOr<Hotwords> Hotwords::Create(std::span<const Hotword> hotwords,
                                          const Vocabulary& vocabulary) {
  const Speller speller(vocabulary);
  std::vector<std::string> patterns;
  std::vector<std::string> wanted;
  for (const Hotword& hotword : hotwords) {
    const std::string normal = vocabulary.Normalize(hotword.text);
    const std::vector<std::string_view> words = SplitWords(normal);
    if (words.empty()) return absl::InvalidArgumentError("a hotword is empty; remove it");
    const std::string phrase = absl::StrJoin(words, " ");
    if (const auto labels = speller.Spell(phrase); !labels.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("a hotword could never be decoded: ", labels.status().message()));
    }
    patterns.push_back(PatternOf(phrase, vocabulary));
    for (const std::string_view word : words) {
      if (hotword.weight > 0) wanted.push_back(absl::StrCat(word, " "));
    }
  }

  Hotwords made;
  made.wanted_words_ = ByteTrie(wanted);
  made.patterns_ = ByteTrie(patterns);
  made.matches_.resize(made.patterns_.size());
  for (size_t i = 0; i < patterns.size(); ++i) made.AddPattern(patterns[i], hotwords[i].weight);
  made.patterns_.ForEachEdge([&made](int32_t parent, char byte, int32_t child) {
    Match& match = made.matches_[child];
    if (parent != ByteTrie::kRoot) match.fallback = made.Next(made.matches_[parent].fallback, byte);
    match.earned += made.matches_[match.fallback].earned;
    match.advance = std::max(match.advance, made.matches_[match.fallback].advance);
    made.max_advance_ = std::max(made.max_advance_, match.advance);
    made.max_earned_ = std::max(made.max_earned_, match.earned);
  });
  for (int32_t node = ByteTrie::kRoot; node < made.patterns_.size(); ++node) {
    // A fallback is shallower, so it has been done; following the chain each time would be
    // quadratic.
    Match& match = made.matches_[node];
    const int32_t child = made.patterns_.Child(node, ' ');
    match.due = child == kNone ? made.matches_[match.fallback].due
                               : std::max(made.matches_[child].earned, 0.0);
  }
  made.FindHotLabels(patterns, vocabulary);
  return made;
}

void Hotwords::FindHotLabels(std::span<const std::string> patterns, const Vocabulary& vocabulary) {
  constexpr size_t kFragmentBytes = 4;  // Enough for any one character.
  absl::flat_hash_set<std::string_view> fragments;
  bool whole_words = true;
  for (const std::string_view pattern : patterns) {
    whole_words &= pattern.starts_with(' ') && pattern.ends_with(' ');
    for (size_t start = 0; start < pattern.size(); ++start) {
      for (size_t size = 1; size <= kFragmentBytes; ++size)
        fragments.insert(pattern.substr(start, size));
    }
  }
  const auto is_hot = [&](std::string_view piece) {
    if (piece.empty() || piece == " " || piece.find(' ', 1) != std::string_view::npos) return true;
    // A match then begins at a space, and so takes in the whole piece.
    if (whole_words) return fragments.contains(piece.substr(0, kFragmentBytes));
    while (!piece.empty()) {
      const std::string_view character = FirstCharacter(piece);
      if (character != " " && fragments.contains(character)) return true;
      piece.remove_prefix(character.size());
    }
    return false;
  };
  is_hot_.resize(vocabulary.size());
  for (int32_t label = 0; label < vocabulary.size(); ++label) {
    is_hot_[label] = label != vocabulary.blank() && is_hot(vocabulary.piece(label));
    if (is_hot_[label]) hot_labels_.push_back(label);
  }
}

void Hotwords::AddPattern(const std::string& pattern, double weight) {
  // Being at the start of a word is no progress.
  const size_t free_bytes = pattern.starts_with(' ') ? 1 : 0;
  const double per_byte = std::max(weight, 0.0) / (pattern.size() - free_bytes);
  int32_t node = ByteTrie::kRoot;
  for (size_t length = 1; length < pattern.size(); ++length) {
    node = patterns_.Child(node, pattern[length - 1]);
    matches_[node].advance = std::max(matches_[node].advance, per_byte * (length - free_bytes));
  }
  matches_[patterns_.Child(node, pattern.back())].earned += weight;
  max_advance_per_byte_ = std::max(max_advance_per_byte_, per_byte);
  ends_anywhere_ |= !pattern.ends_with(' ');
}

int32_t Hotwords::Next(int32_t node, char byte) const {
  for (;; node = matches_[node].fallback) {
    if (const int32_t child = patterns_.Child(node, byte); child != kNone) return child;
    if (node == ByteTrie::kRoot) return node;
  }
}

}  // namespace outfeed::ctc
