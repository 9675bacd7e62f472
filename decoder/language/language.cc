#include "decoder/language/language.h"

#include <algorithm>
#include <bitset>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"

namespace outfeed::ctc {
namespace {

using WordId = NgramModel::WordId;

// Where two words differ only in a case that the vocabulary lacks, the more probable one stays.
absl::flat_hash_map<std::string, WordId> NormalWords(const NgramModel& ngrams,
                                                     const Vocabulary& vocabulary) {
  const auto rank = [&](WordId id) { return std::pair(ngrams.UnigramLogProb(id), id); };
  absl::flat_hash_map<std::string, WordId> words;
  for (const auto& [word, id] : ngrams.words()) {
    if (id == NgramModel::kUnknown || word == "<s>" || word == "</s>") continue;
    WordId& kept = words.try_emplace(vocabulary.Normalize(word), id).first->second;
    if (rank(id) > rank(kept)) kept = id;
  }
  return words;
}

std::bitset<256> LettersOf(const Vocabulary& vocabulary) {
  std::bitset<256> letters;
  for (int32_t label = 0; label < vocabulary.size(); ++label) {
    for (const char byte : vocabulary.piece(label)) letters.set(static_cast<uint8_t>(byte));
  }
  return letters.reset(' ');
}

}  // namespace

absl::StatusOr<Language> Language::Create(Sources sources, const Vocabulary& vocabulary) {
  Language language;
  absl::flat_hash_map<std::string, WordId> known;
  if (sources.ngrams.has_value()) {
    const NgramModel& ngrams = language.ngrams_.emplace(*std::move(sources.ngrams));
    known = NormalWords(ngrams, vocabulary);
    for (const auto& [word, id] : known) {
      language.listed_log_prob_ = std::min(language.listed_log_prob_, ngrams.UnigramLogProb(id));
    }
    if (ngrams.has_unknown())
      language.listed_log_prob_ = ngrams.UnigramLogProb(NgramModel::kUnknown);
  }

  const bool has_list = !sources.lexicon.empty();
  std::vector<std::string> words = std::move(sources.lexicon);
  for (std::string& word : words) word = vocabulary.Normalize(word);
  if (!has_list) {
    for (const auto& [word, id] : known) words.push_back(word);
  }
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());

  // A word that cannot be finished would only lead the search astray.
  const std::string example = words.empty() ? "" : words[words.size() / 2];
  const std::bitset<256> letters = LettersOf(vocabulary);
  std::erase_if(words, [&](const std::string& word) {
    return word.empty() || !std::ranges::all_of(word, [&](char byte) {
             return letters[static_cast<uint8_t>(byte)];
           });
  });
  if (words.empty()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the vocabulary has the letters for none of the %s's words (such as %s); check that they "
        "belong together",
        has_list ? "lexicon" : "language model", Quoted(example)));
  }

  language.Index(words, known);
  if (has_list || sources.lexicon_from_ngrams) language.lexicon_words_ = std::ssize(words);
  return language;
}

void Language::Index(const std::vector<std::string>& allowed,
                     const absl::flat_hash_map<std::string, WordId>& known) {
  std::vector<std::string> words = allowed;
  for (const auto& [word, id] : known) words.push_back(word);
  trie_ = ByteTrie(words);
  spellings_.resize(trie_.size());
  for (size_t i = 0; i < words.size(); ++i) {
    const auto found = known.find(words[i]);
    const WordId id = found == known.end() ? NgramModel::kUnknown : found->second;
    const bool is_allowed = i < allowed.size();
    const auto log_prob = static_cast<float>(
        id == NgramModel::kUnknown ? listed_log_prob_ : ngrams_->UnigramLogProb(id));
    int32_t node = ByteTrie::kRoot;
    for (const char byte : words[i]) {
      node = trie_.Child(node, byte);
      float& best = spellings_[node].best_log_prob;
      if (is_allowed) best = std::max(best, log_prob);
    }
    spellings_[node].word = id;
    spellings_[node].allowed |= is_allowed;
  }
}

}  // namespace outfeed::ctc
