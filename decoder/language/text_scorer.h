#ifndef OUTFEED_DECODER_LANGUAGE_TEXT_SCORER_H_
#define OUTFEED_DECODER_LANGUAGE_TEXT_SCORER_H_

#include <cstdint>
#include <tuple>

#include "decoder/language/byte_trie.h"
#include "decoder/language/hotwords.h"
#include "decoder/language/language.h"
#include "decoder/language/ngram_model.h"
#include "decoder/text/vocabulary.h"

namespace outfeed::ctc {

// As outfeed.v1.LanguageWeights. All must be finite, and `lm_weight` zero or more.
struct LanguageWeights {
  double lm_weight = 0;
  double word_score = 0;
  double unknown_word_score = 0;
};

// All that a TextScorer needs to know of a prefix.
struct TextState {
  // `settled`, plus estimates for the unfinished word and hotword. kImpossible if the lexicon rules
  // the prefix out.
  double score = 0;
  // For the words and hotwords that have ended.
  double settled = 0;
  NgramModel::Context context = 0;
  // The unfinished word in the language's trie and in the hotwords' wanted words; kNone once it has
  // left that trie.
  int32_t known_node = ByteTrie::kRoot;
  int32_t wanted_node = ByteTrie::kRoot;
  int32_t hotword_node = ByteTrie::kRoot;
  bool in_word = false;

  // Whatever follows adds the same to the scores of two states in which this is equal.
  auto Future() const {
    return std::tuple(context, known_node, wanted_node, hotword_node, in_word);
  }
};

// Scores the text of a prefix, a label at a time, by a language and by hotwords. It also bounds
// what a label can add, so that a search need not ask about most of them. Immutable.
class TextScorer {
 public:
  // Borrows `vocabulary` and `language`, which may be null.
  TextScorer(const Vocabulary& vocabulary, const Language* language, const LanguageWeights& weights,
             Hotwords hotwords);

  TextState Start() const;
  TextState Extend(TextState state, int32_t label) const;
  // The score if the text ends here, with no estimates left in it.
  double End(TextState state) const;

  bool has_lexicon() const { return has_lexicon_; }
  // Whether the lexicon, if any, lets the text end here.
  bool CanEnd(const TextState& state) const;

  const Hotwords& hotwords() const { return hotwords_; }

  // No label takes `state` to a higher score than this.
  double Ceiling(const TextState& state) const {
    return state.settled + max_words_gain_ + hotwords_.match(state.hotword_node).advance +
           max_hotword_gain_;
  }
  // The same, but far lower, for the labels that Hotwords does not call hot.
  double ColdCeiling(const TextState& state) const {
    return state.settled + max_words_gain_ + hotwords_.match(state.hotword_node).due;
  }
  // `label` raises no score by more than this, which may be infinite.
  double MaxGain(int32_t label) const;

 private:
  Language::Spelling SpellingOf(const TextState& state) const;
  void MatchHotwords(TextState& state, char byte) const;
  void EndWord(TextState& state) const;
  double EstimateWord(const TextState& state) const;

  const Vocabulary& vocabulary_;
  const Language* const language_;
  const NgramModel* const ngrams_;
  const LanguageWeights weights_;
  const Hotwords hotwords_;
  const bool has_lexicon_;
  // Where spaces show in the text as they were decoded, a lexicon allows one only to end a word.
  const bool forbids_stray_spaces_;
  // An n-gram model over a vocabulary with no spaces, as for Chinese, is a model of its tokens.
  const bool tokens_are_words_;
  double unknown_estimate_ = 0;
  double wanted_estimate_ = 0;
  double max_word_gain_ = 0;
  // From all the words of one label, and from hotwords.
  double max_words_gain_ = 0;
  double max_hotword_gain_ = 0;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LANGUAGE_TEXT_SCORER_H_
