#ifndef OUTFEED_DECODER_LANGUAGE_NGRAM_MODEL_H_
#define OUTFEED_DECODER_LANGUAGE_NGRAM_MODEL_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace outfeed::ctc {

// A back-off n-gram model as an automaton: a context is one number, that of the longest n-gram that
// ends the history and can still affect what follows. Logarithms are natural. Immutable.
class NgramModel {
 public:
  using Context = int32_t;
  using WordId = int32_t;

  struct Step {
    double log_prob = 0;
    Context context = 0;
  };

  // <unk>, which stands for every word that the model lacks.
  static constexpr WordId kUnknown = 0;

  // The context after <s>.
  Context start() const { return start_; }
  Step Next(Context context, WordId word) const;
  // Of </s>, or 0 if the model has none.
  double EndLogProb(Context context) const { return end_ ? Next(context, *end_).log_prob : 0; }

  double UnigramLogProb(WordId word) const { return nodes_[word + 1].log_prob; }
  // No step gives more.
  double max_log_prob() const { return max_log_prob_; }
  // If not, <unk> has a log10 probability of -100, as in KenLM.
  bool has_unknown() const { return has_unknown_; }

  // In no order, and with <unk>, <s> and </s>.
  const absl::flat_hash_map<std::string, WordId>& words() const { return words_; }
  WordId FindWord(std::string_view word) const;
  // The number of 1-grams, 2-grams and so on.
  std::span<const int64_t> counts() const { return counts_; }

 private:
  friend class NgramModelBuilder;

  // Node 0 is the empty context, and node w + 1 the 1-gram of word w.
  struct Node {
    float log_prob = 0;
    float backoff = 0;
    // The context of this n-gram without its first word.
    uint32_t shorter : 31 = 0;
    // Whether it has a back-off weight or begins a longer n-gram.
    uint32_t is_context : 1 = 0;
  };
  using Edge = std::pair<Context, WordId>;

  NgramModel() = default;

  absl::flat_hash_map<std::string, WordId> words_;
  std::vector<Node> nodes_;
  // To the nodes of two words or more.
  absl::flat_hash_map<Edge, int32_t> edges_;
  std::vector<int64_t> counts_;
  Context start_ = 0;
  std::optional<WordId> end_;
  double max_log_prob_ = 0;
  bool has_unknown_ = false;
};

// Takes the n-grams in order of length. They need not include each other's beginnings and ends,
// which pruning often removes.
class NgramModelBuilder {
 public:
  // `counts` is how many there will be of each length from 1; together, under 2^30.
  explicit NgramModelBuilder(std::vector<int64_t> counts);

  // These return false for an n-gram that was already added.
  bool AddWord(std::string_view word, float log_prob, float backoff);
  bool AddNgram(std::span<const NgramModel::WordId> words, float log_prob, float backoff);

  std::optional<NgramModel::WordId> FindWord(std::string_view word) const;

  NgramModel Finish() &&;

 private:
  struct Origin {
    NgramModel::Edge edge;
    uint8_t length = 0;
  };

  void SetWeights(int32_t node, size_t length, float log_prob, float backoff);

  NgramModel model_;
  // One for each node.
  std::vector<Origin> origins_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LANGUAGE_NGRAM_MODEL_H_
