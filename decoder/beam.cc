#include "decoder/beam.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace outfeed::ctc {

Beam::Beam(int32_t blank, const TextScorer* scorer) : blank_(blank), scorer_(scorer) {
  prefixes_.push_back({.mass = {.blank = 0, .total = 0}, .blank_trail = {.log_prob = 0}});
  trie_.set_slot(PrefixTrie::kRoot, 0);
  if (scorer_ != nullptr) texts_.push_back(scorer_->Start());
}

void Beam::Carry(const Frame& frame, double floor) {
  const auto floored = [&](int32_t label) {
    const double log_prob = frame.LogProb(label);
    return log_prob < floor ? kImpossible : log_prob;
  };
  blank_log_prob_ = has_lexicon() ? frame.LogProb(blank_) : floored(blank_);
  carried_.resize(prefixes_.size());
  for (int32_t slot = 0; slot < size(); ++slot) {
    const Prefix& prefix = prefixes_[slot];
    Carried carried = {.mass = {.blank = prefix.mass.total + blank_log_prob_}};
    if (prefix.label != kNone) {
      carried.label_log_prob = floored(prefix.label);
      carried.parent_slot = trie_.slot(trie_.parent(prefix.node));
      double before = prefix.mass.label;
      if (carried.parent_slot != kNone) {
        before = add_(before, LogProbBefore(carried.parent_slot, prefix.label));
      }
      carried.mass.label = before + carried.label_log_prob;
    }
    carried.mass.total = add_(carried.mass.blank, carried.mass.label);
    carried_[slot] = carried;
  }
}

inline Beam::Trail Beam::ExtendTrail(const Prefix& prefix, int32_t label, double log_prob) {
  const Trail& trail = prefix.TrailBefore(label);
  return {.log_prob = trail.log_prob + log_prob,
          .last = TokenSpan::At(frames_, log_prob),
          .earlier = prefix.label == kNone ? kNone : spans_.Add({trail.last, trail.earlier})};
}

inline void Beam::KeepCarried(int32_t slot) {
  const Prefix& prefix = prefixes_[slot];
  const Carried& carried = carried_[slot];
  Prefix& next = next_prefixes_.emplace_back(prefix);
  next.mass = carried.mass;
  next.blank_trail = prefix.BestTrail();
  next.blank_trail.log_prob += blank_log_prob_;
  const Prefix* parent = carried.parent_slot == kNone ? nullptr : &prefixes_[carried.parent_slot];
  if (parent != nullptr &&
      parent->TrailBefore(prefix.label).log_prob > prefix.label_trail.log_prob) {
    next.label_trail = ExtendTrail(*parent, prefix.label, carried.label_log_prob);
  } else {
    next.label_trail.log_prob += carried.label_log_prob;
    next.label_trail.last.Grow(carried.label_log_prob);
  }
  if (scorer_ != nullptr) next_texts_.push_back(texts_[slot]);
}

inline void Beam::KeepExtension(int32_t slot, int32_t label, double log_prob) {
  const Prefix& prefix = prefixes_[slot];
  const double total = LogProbBefore(slot, label) + log_prob;
  const Trail trail = ExtendTrail(prefix, label, log_prob);
  // The blank's trail is impossible, but has a span for each label like any other.
  next_prefixes_.push_back({.mass = {.label = total, .total = total},
                            .node = trie_.FindOrAddChild(prefix.node, label),
                            .label = label,
                            .blank_trail = {.last = trail.last, .earlier = trail.earlier},
                            .label_trail = trail});
  if (scorer_ != nullptr) next_texts_.push_back(scorer_->Extend(texts_[slot], label));
}

bool Beam::NextCanEnd() const {
  return !has_lexicon() ||
         std::ranges::any_of(next_texts_, [&](const auto& text) { return scorer_->CanEnd(text); });
}

void Beam::KeepOneThatCanEnd() {
  Candidate best = {.score = kImpossible, .slot = kNone};
  for (int32_t slot = 0; slot < size(); ++slot) {
    const double score = carried_log_prob(slot) + text_score(slot);
    if (score > best.score && scorer_->CanEnd(texts_[slot])) best = {score, slot};
  }
  if (best.slot != kNone) KeepCarried(best.slot);
}

void Beam::Advance(const Frame& frame, std::span<const Candidate> winners) {
  next_prefixes_.clear();
  next_texts_.clear();
  for (const Candidate& winner : winners) {
    if (winner.label == kNone) {
      KeepCarried(winner.slot);
    } else {
      KeepExtension(winner.slot, winner.label, frame.LogProb(winner.label));
    }
  }
  if (!NextCanEnd()) KeepOneThatCanEnd();
  ReplacePrefixes();
  ++frames_;
  if (!prefixes_.empty() && (trie_.NeedsSweep() || spans_.NeedsSweep())) Sweep();
}

void Beam::AdvanceByBlank(double log_prob) {
  for (Prefix& prefix : prefixes_) {
    const double total = prefix.mass.total + log_prob;
    prefix.mass = {.blank = total, .total = total};
    prefix.blank_trail = prefix.BestTrail();
    prefix.blank_trail.log_prob += log_prob;
    prefix.label_trail.log_prob = kImpossible;
  }
  ++frames_;
}

void Beam::ReplacePrefixes() {
  for (const Prefix& prefix : prefixes_) trie_.set_slot(prefix.node, kNone);
  prefixes_.swap(next_prefixes_);
  texts_.swap(next_texts_);
  for (int32_t slot = 0; slot < size(); ++slot) trie_.set_slot(prefixes_[slot].node, slot);
}

void Beam::Sweep() {
  std::vector<int32_t*> nodes;
  std::vector<int32_t*> spans;
  nodes.reserve(prefixes_.size());
  spans.reserve(2 * prefixes_.size());
  for (Prefix& prefix : prefixes_) {
    nodes.push_back(&prefix.node);
    spans.push_back(&prefix.blank_trail.earlier);
    spans.push_back(&prefix.label_trail.earlier);
  }
  if (trie_.NeedsSweep()) trie_.Sweep(nodes);
  if (spans_.NeedsSweep()) spans_.Sweep(spans);
}

void Beam::KeepUnchanged(int32_t slot) {
  next_prefixes_.push_back(prefixes_[slot]);
  if (scorer_ != nullptr) next_texts_.push_back(texts_[slot]);
}

void Beam::Recombine() {
  if (scorer_ == nullptr || size() < 2) return;
  const auto kind = [this](int32_t slot) {
    return std::pair(last_label(slot), texts_[slot].Future());
  };
  // A hash table of slots, which mostly has just a few.
  const size_t mask = std::bit_ceil(2 * prefixes_.size()) - 1;
  best_of_kind_.assign(mask + 1, kNone);
  const auto best_like = [&](int32_t slot) -> int32_t& {
    for (size_t place =
             texts_[slot].context * 31U + texts_[slot].known_node * 7U + last_label(slot);
         ; ++place) {
      int32_t& best = best_of_kind_[place & mask];
      if (best == kNone || kind(best) == kind(slot)) return best;
    }
  };
  bool any_alike = false;
  for (int32_t slot = 0; slot < size(); ++slot) {
    int32_t& best = best_like(slot);
    any_alike |= best != kNone;
    if (best == kNone || score(slot) > score(best)) best = slot;
  }
  if (!any_alike) return;
  next_prefixes_.clear();
  next_texts_.clear();
  for (const int32_t slot : best_of_kind_) {
    if (slot != kNone) KeepUnchanged(slot);
  }
  ReplacePrefixes();
}

void Beam::Settle(int32_t frame) {
  if (prefixes_.empty()) return;
  const Prefix& best = prefixes_[BestSlot()];
  int32_t settled = best.node;
  SpanNode last = {best.BestTrail().last, best.BestTrail().earlier};
  while (settled != PrefixTrie::kRoot && last.span.end > frame) {
    settled = trie_.parent(settled);
    if (last.parent != kNone) last = spans_[last.parent];
  }
  next_prefixes_.clear();
  next_texts_.clear();
  for (int32_t slot = 0; slot < size(); ++slot) {
    int32_t node = prefixes_[slot].node;
    while (node > settled) node = trie_.parent(node);
    if (node == settled) KeepUnchanged(slot);
  }
  if (NextCanEnd()) ReplacePrefixes();
}

int32_t Beam::BestSlot() const {
  int32_t best = 0;
  for (int32_t slot = 1; slot < size(); ++slot) {
    if (score(slot) > score(best)) best = slot;
  }
  return best;
}

Path Beam::ToPath(int32_t slot, double score) const {
  const Prefix& prefix = prefixes_[slot];
  Path path = {.labels = trie_.Labels(prefix.node), .log_prob = prefix.mass.total, .score = score};
  path.spans.resize(path.labels.size());
  SpanNode last = {prefix.BestTrail().last, prefix.BestTrail().earlier};
  for (size_t i = path.spans.size(); i-- > 0;) {
    path.spans[i] = last.span;
    if (last.parent != kNone) last = spans_[last.parent];
  }
  return path;
}

std::vector<Path> Beam::Finish(int32_t count) const {
  std::vector<Candidate> ranked;
  for (int32_t slot = 0; slot < size(); ++slot) {
    const double score = log_prob(slot) + (scorer_ == nullptr ? 0 : scorer_->End(texts_[slot]));
    if (score > kImpossible) ranked.push_back({score, slot});
  }
  std::ranges::stable_sort(ranked, std::greater(), &Candidate::score);
  std::vector<Path> paths;
  for (const Candidate& candidate :
       std::span(ranked).first(std::min<size_t>(count, ranked.size()))) {
    paths.push_back(ToPath(candidate.slot, candidate.score));
  }
  return paths;
}

std::vector<Path> Beam::Partial() const {
  if (prefixes_.empty()) return {};
  const int32_t slot = BestSlot();
  return {ToPath(slot, score(slot))};
}

int32_t Beam::CountStableLabels() const {
  if (prefixes_.empty()) return 0;
  int32_t shared = prefixes_.front().node;
  for (const Prefix& prefix : prefixes_) shared = trie_.CommonAncestor(shared, prefix.node);
  return std::ssize(trie_.Labels(shared));
}

}  // namespace outfeed::ctc
