#include "decoder/language/text_scorer.h"

#include <algorithm>
#include <limits>
#include <string_view>
#include <utility>

#include "decoder/log_add.h"

namespace outfeed::ctc {
namespace {

// Keeps the bounds above what they bound, whatever the rounding.
constexpr double kMargin = 1e-6;

}  // namespace

TextScorer::TextScorer(const Vocabulary& vocabulary, const Language* language,
                       const LanguageWeights& weights, Hotwords hotwords)
    : vocabulary_(vocabulary),
      language_(language),
      ngrams_(language == nullptr ? nullptr : language->ngrams()),
      weights_(weights),
      hotwords_(std::move(hotwords)),
      has_lexicon_(language != nullptr && language->lexicon_words() > 0),
      forbids_stray_spaces_(has_lexicon_ && vocabulary.style() == VocabularyStyle::kCharacters),
      tokens_are_words_(ngrams_ != nullptr && !has_lexicon_ && vocabulary.max_piece_spaces() == 0) {
  double best_word = weights_.word_score;
  if (ngrams_ != nullptr) {
    unknown_estimate_ = weights_.lm_weight * ngrams_->UnigramLogProb(NgramModel::kUnknown) +
                        weights_.unknown_word_score;
    wanted_estimate_ = weights_.lm_weight * language_->listed_log_prob();
    best_word +=
        weights_.lm_weight * ngrams_->max_log_prob() + std::max(weights_.unknown_word_score, 0.0);
  }
  if (has_lexicon_) unknown_estimate_ = kImpossible;
  max_word_gain_ = std::max(best_word, 0.0);
  const int32_t spaces = vocabulary.max_piece_spaces();
  max_words_gain_ = (spaces + 1) * max_word_gain_ + kMargin;
  max_hotword_gain_ = hotwords_.MaxGain(vocabulary.max_piece_bytes(), spaces);
}

TextState TextScorer::Start() const {
  return {.context = ngrams_ == nullptr ? 0 : ngrams_->start(),
          .hotword_node = hotwords_.Next(ByteTrie::kRoot, ' ')};
}

Language::Spelling TextScorer::SpellingOf(const TextState& state) const {
  if (language_ == nullptr || state.known_node == kNone) return {};
  return language_->spelling(state.known_node);
}

bool TextScorer::CanEnd(const TextState& state) const {
  return !has_lexicon_ || !state.in_word || SpellingOf(state).allowed ||
         hotwords_.IsWantedWord(state.wanted_node);
}

void TextScorer::MatchHotwords(TextState& state, char byte) const {
  if (hotwords_.empty()) return;
  state.hotword_node = hotwords_.Next(state.hotword_node, byte);
  state.settled += hotwords_.match(state.hotword_node).earned;
}

void TextScorer::EndWord(TextState& state) const {
  if (!CanEnd(state)) {
    state.settled = kImpossible;
  } else if (ngrams_ != nullptr) {
    const NgramModel::WordId word = std::max(SpellingOf(state).word, NgramModel::kUnknown);
    NgramModel::Step step = ngrams_->Next(state.context, word);
    if (word == NgramModel::kUnknown) {
      const bool wanted = hotwords_.IsWantedWord(state.wanted_node);
      if (!wanted) state.settled += weights_.unknown_word_score;
      if ((wanted || has_lexicon_) && !ngrams_->has_unknown()) {
        step.log_prob = language_->listed_log_prob();
      }
    }
    state.settled += weights_.lm_weight * step.log_prob;
    state.context = step.context;
  }
  state.settled += weights_.word_score;
  state.known_node = state.wanted_node = ByteTrie::kRoot;
  state.in_word = false;
}

// It never rises as the word grows, which MaxGain relies on.
double TextScorer::EstimateWord(const TextState& state) const {
  double estimate = unknown_estimate_;
  if (const double best = SpellingOf(state).best_log_prob; best > kImpossible) {
    estimate = std::max(estimate, weights_.lm_weight * best);
  }
  if (state.wanted_node != kNone) estimate = std::max(estimate, wanted_estimate_);
  return estimate + weights_.word_score;
}

TextState TextScorer::Extend(TextState state, int32_t label) const {
  const std::string_view piece = vocabulary_.piece(label);
  if (forbids_stray_spaces_ && !state.in_word && piece == " ") state.settled = kImpossible;
  for (const char byte : piece) {
    if (byte != ' ') {
      MatchHotwords(state, byte);
      if (language_ != nullptr) state.known_node = language_->trie().Child(state.known_node, byte);
      state.wanted_node = hotwords_.wanted_words().Child(state.wanted_node, byte);
      state.in_word = true;
    } else if (state.in_word) {
      MatchHotwords(state, byte);
      EndWord(state);
    }
  }
  if (tokens_are_words_ && state.in_word) EndWord(state);
  state.score = state.settled + hotwords_.match(state.hotword_node).advance +
                (state.in_word ? EstimateWord(state) : 0);
  return state;
}

double TextScorer::End(TextState state) const {
  if (state.in_word) {
    MatchHotwords(state, ' ');
    EndWord(state);
  }
  return state.settled +
         (ngrams_ == nullptr ? 0 : weights_.lm_weight * ngrams_->EndLogProb(state.context));
}

double TextScorer::MaxGain(int32_t label) const {
  const std::string_view piece = vocabulary_.piece(label);
  // The end of a word takes back its estimate, which can be any amount too low.
  if (std::ranges::count(piece, ' ') > 0) return std::numeric_limits<double>::infinity();
  return max_word_gain_ + hotwords_.MaxGain(piece.size(), 0) + kMargin;
}

}  // namespace outfeed::ctc
