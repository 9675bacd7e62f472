#include "decoder/language/ngram_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

namespace outfeed::ctc {
namespace {

// The log-probability of a node that is there only because a longer n-gram begins with it.
constexpr float kUnlisted = std::numeric_limits<float>::quiet_NaN();

std::string_view Canonical(std::string_view word) { return word == "<UNK>" ? "<unk>" : word; }

}  // namespace

NgramModel::Step NgramModel::Next(Context context, WordId word) const {
  double backoff = 0;
  int32_t found = word + 1;
  for (; context != 0; context = nodes_[context].shorter) {
    if (const auto edge = edges_.find(Edge(context, word)); edge != edges_.end()) {
      found = edge->second;
      break;
    }
    backoff += nodes_[context].backoff;
  }
  const Node& node = nodes_[found];
  return {backoff + node.log_prob, node.is_context ? found : static_cast<Context>(node.shorter)};
}

NgramModel::WordId NgramModel::FindWord(std::string_view word) const {
  const auto found = words_.find(word);
  return found == words_.end() ? kUnknown : found->second;
}

NgramModelBuilder::NgramModelBuilder(std::vector<int64_t> counts) {
  // The counts are a file's claim, so only so much is set aside on their word.
  const size_t expected =
      std::min<int64_t>(std::reduce(counts.begin(), counts.end()) + 2, int64_t{1} << 24);
  model_.nodes_.reserve(expected);
  origins_.reserve(expected);
  model_.counts_ = std::move(counts);
  model_.words_["<unk>"] = NgramModel::kUnknown;
  model_.nodes_ = {{}, {.log_prob = -100 * std::numbers::ln10_v<float>}};
  origins_.resize(2);
}

void NgramModelBuilder::SetWeights(int32_t node, size_t length, float log_prob, float backoff) {
  NgramModel::Node& weights = model_.nodes_[node];
  weights.log_prob = log_prob;
  if (length < model_.counts_.size() && backoff != 0) {
    weights.backoff = backoff;
    weights.is_context = 1;
  }
}

bool NgramModelBuilder::AddWord(std::string_view word, float log_prob, float backoff) {
  const auto [place, added] = model_.words_.try_emplace(Canonical(word), model_.words_.size());
  if (added) {
    model_.nodes_.emplace_back();
    origins_.emplace_back();
  } else if (place->second != NgramModel::kUnknown || std::exchange(model_.has_unknown_, true)) {
    return false;
  }
  SetWeights(place->second + 1, 1, log_prob, backoff);
  return true;
}

bool NgramModelBuilder::AddNgram(std::span<const NgramModel::WordId> words, float log_prob,
                                 float backoff) {
  int32_t node = words[0] + 1;
  for (size_t length = 2; length <= words.size(); ++length) {
    const NgramModel::Edge edge(node, words[length - 1]);
    const auto [place, added] = model_.edges_.try_emplace(edge, model_.nodes_.size());
    if (added) {
      model_.nodes_[node].is_context = 1;
      model_.nodes_.push_back({.log_prob = kUnlisted});
      origins_.push_back({edge, static_cast<uint8_t>(length)});
    } else if (length == words.size()) {
      return false;
    }
    node = place->second;
  }
  SetWeights(node, words.size(), log_prob, backoff);
  return true;
}

std::optional<NgramModel::WordId> NgramModelBuilder::FindWord(std::string_view word) const {
  const auto found = model_.words_.find(Canonical(word));
  return found == model_.words_.end() ? std::nullopt : std::optional(found->second);
}

NgramModel NgramModelBuilder::Finish() && {
  std::vector<NgramModel::Node>& nodes = model_.nodes_;
  // Each length needs only the shorter ones to be complete.
  for (size_t length = 2; length <= model_.counts_.size(); ++length) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (origins_[i].length != length) continue;
      const auto [context, word] = origins_[i].edge;
      const NgramModel::Step step = model_.Next(nodes[context].shorter, word);
      nodes[i].shorter = step.context;
      if (std::isnan(nodes[i].log_prob)) nodes[i].log_prob = nodes[context].backoff + step.log_prob;
    }
  }
  float most_log_prob = 0;
  float most_backoff = 0;
  for (const NgramModel::Node& node : nodes) {
    most_log_prob = std::max(most_log_prob, node.log_prob);
    most_backoff = std::max(most_backoff, node.backoff);
  }
  model_.max_log_prob_ = most_log_prob + double{most_backoff} * (model_.counts_.size() - 1);
  if (const auto start = FindWord("<s>")) model_.start_ = model_.Next(0, *start).context;
  model_.end_ = FindWord("</s>");
  return std::move(model_);
}

}  // namespace outfeed::ctc
