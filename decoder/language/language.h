#ifndef OUTFEED_DECODER_LANGUAGE_LANGUAGE_H_
#define OUTFEED_DECODER_LANGUAGE_LANGUAGE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "decoder/language/byte_trie.h"
#include "decoder/language/ngram_model.h"
#include "decoder/log_add.h"
#include "decoder/text/vocabulary.h"

namespace outfeed::ctc {

// What a model knows of words: an n-gram model, a lexicon or both. Words are spelled in bytes, not
// tokens, so any way of splitting one into tokens reaches it. Immutable, and shared by requests.
class Language {
 public:
  struct Sources {
    std::optional<NgramModel> ngrams;
    // If not empty, no other words are allowed.
    std::vector<std::string> lexicon;
    // Allows only the words of `ngrams`.
    bool lexicon_from_ngrams = false;
  };

  // What is known of the words that begin with some bytes.
  struct Spelling {
    // The best 1-gram log-probability among those allowed, which stands in for the word's until it
    // ends.
    float best_log_prob = static_cast<float>(kImpossible);
    // kNone unless the bytes are a whole word.
    NgramModel::WordId word = kNone;
    // The n-gram model's other words are there too, since a hotword can lift the lexicon's ban.
    bool allowed = false;
  };

  // Words take the case that Vocabulary::Normalize gives them. Fails if the vocabulary has the
  // letters for none.
  static absl::StatusOr<Language> Create(Sources sources, const Vocabulary& vocabulary);

  // Null if there is only a lexicon, all of whose words are then NgramModel::kUnknown.
  const NgramModel* ngrams() const { return ngrams_ ? &*ngrams_ : nullptr; }
  // 0 if any word is allowed.
  int64_t lexicon_words() const { return lexicon_words_; }

  const ByteTrie& trie() const { return trie_; }
  const Spelling& spelling(int32_t node) const { return spellings_[node]; }

  // For a word that a user has listed but the n-gram model lacks. It is that of <unk> or, if the
  // model makes no room for unknown words, that of its rarest word.
  double listed_log_prob() const { return listed_log_prob_; }

 private:
  Language() = default;

  void Index(const std::vector<std::string>& allowed,
             const absl::flat_hash_map<std::string, NgramModel::WordId>& known);

  std::optional<NgramModel> ngrams_;
  int64_t lexicon_words_ = 0;
  ByteTrie trie_;
  std::vector<Spelling> spellings_;
  double listed_log_prob_ = 0;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LANGUAGE_LANGUAGE_H_
