#ifndef OUTFEED_DECODER_LANGUAGE_HOTWORDS_H_
#define OUTFEED_DECODER_LANGUAGE_HOTWORDS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "decoder/language/byte_trie.h"
#include "decoder/text/vocabulary.h"

namespace outfeed::ctc {

struct Hotword {
  std::string text;
  double weight = 0;
};

// Finds hotwords in text that grows a byte at a time, with an Aho-Corasick automaton. The text is
// to begin and end with a space, and to have one between words. Immutable.
class Hotwords {
 public:
  // What it is worth to be at a node.
  struct Match {
    // The weights of the hotwords that end here.
    double earned = 0;
    // A share of the weight of a hotword that has begun, so that the beam keeps it until it can
    // earn the rest. It is only lent: it lapses at the next byte.
    double advance = 0;
    // What a space would earn next, if that is above zero.
    double due = 0;
    // The node of the longest proper suffix that has one.
    int32_t fallback = ByteTrie::kRoot;
  };

  // None.
  Hotwords() = default;

  // Fails if the vocabulary cannot spell one.
  static absl::StatusOr<Hotwords> Create(std::span<const Hotword> hotwords,
                                         const Vocabulary& vocabulary);

  bool empty() const { return patterns_.size() == 1; }

  // Nodes start from ByteTrie::kRoot.
  int32_t Next(int32_t node, char byte) const;
  const Match& match(int32_t node) const { return matches_[node]; }

  // No text of so many bytes and spaces raises the sum of all earned and the advance by more.
  double MaxGain(size_t bytes, size_t spaces) const {
    return std::min(max_advance_per_byte_ * bytes, max_advance_) +
           max_earned_ * (ends_anywhere_ ? bytes : spaces);
  }

  // The labels that might be part of a hotword, in order. Any other leaves no advance, and earns at
  // most what is due. A large vocabulary has few of these.
  std::span<const int32_t> hot_labels() const { return hot_labels_; }
  bool IsHot(int32_t label) const { return !empty() && is_hot_[label]; }

  // The words of the hotwords with a positive weight. A user who lists a word wants it, even if the
  // lexicon or the language model lacks it.
  const ByteTrie& wanted_words() const { return wanted_words_; }
  bool IsWantedWord(int32_t node) const { return wanted_words_.Child(node, ' ') != kNone; }

 private:
  void AddPattern(const std::string& pattern, double weight);
  void FindHotLabels(std::span<const std::string> patterns, const Vocabulary& vocabulary);

  ByteTrie patterns_;
  std::vector<Match> matches_ = {Match()};
  // Each ends in a space.
  ByteTrie wanted_words_;
  std::vector<int32_t> hot_labels_;
  std::vector<bool> is_hot_;
  double max_advance_per_byte_ = 0;
  double max_advance_ = 0;
  double max_earned_ = 0;
  bool ends_anywhere_ = false;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LANGUAGE_HOTWORDS_H_
