#ifndef OUTFEED_DECODER_BEAM_H_
#define OUTFEED_DECODER_BEAM_H_

#include <cstdint>
#include <span>
#include <vector>

#include "decoder/frame.h"
#include "decoder/language/text_scorer.h"
#include "decoder/log_add.h"
#include "decoder/path.h"
#include "decoder/prefix_trie.h"
#include "decoder/tree_arena.h"

namespace outfeed::ctc {

// A prefix that may be in the next frame's beam.
struct Candidate {
  double score = 0;
  // The prefix of this frame's beam that it comes from.
  int32_t slot = 0;
  // What it adds to that prefix, or kNone if that is carried over as it is.
  int32_t label = kNone;
};

// The prefixes that a beam search holds, in slots numbered from 0, with the probability of each and
// its best alignment. The search itself only chooses: in each frame it calls Carry, weighs the
// candidates, and gives the winners to Advance.
class Beam {
 public:
  // Starts with the empty prefix. `scorer` may be null.
  Beam(int32_t blank, const TextScorer* scorer);

  int32_t size() const { return static_cast<int32_t>(prefixes_.size()); }
  int32_t frames() const { return frames_; }

  double log_prob(int32_t slot) const { return prefixes_[slot].mass.total; }
  int32_t last_label(int32_t slot) const { return prefixes_[slot].label; }
  // Needs a scorer.
  const TextState& text(int32_t slot) const { return texts_[slot]; }
  double text_score(int32_t slot) const { return scorer_ == nullptr ? 0 : texts_[slot].score; }

  // Works out what `frame` makes of each prefix, with what it gains from its parent in the beam.
  // A class whose log-probability is below `floor` counts as impossible; but with a lexicon, which
  // may forbid all the others, the blank never does.
  void Carry(const Frame& frame, double floor = kImpossible);
  double carried_log_prob(int32_t slot) const { return carried_[slot].mass.total; }
  // After Carry: the slot of the prefix without its last label, or kNone.
  int32_t parent_slot(int32_t slot) const { return carried_[slot].parent_slot; }

  // Of the alignments after which `label` would be a new one: a repeat needs a blank between.
  double LogProbBefore(int32_t slot, int32_t label) const {
    const Prefix& prefix = prefixes_[slot];
    return label == prefix.label ? prefix.mass.blank : prefix.mass.total;
  }

  // Whether that extension is in the beam already, in which case Carry has counted it.
  bool HoldsExtension(int32_t slot, int32_t label) const {
    const int32_t child = trie_.FindChild(prefixes_[slot].node, label);
    return child != kNone && trie_.slot(child) != kNone;
  }

  // Ends the frame: winners[i] takes slot i. If a lexicon would let none of them end the input, the
  // best prefix that could is kept too.
  void Advance(const Frame& frame, std::span<const Candidate> winners);

  // In place of Carry and Advance, for a frame that counts as a blank only.
  void AdvanceByBlank(double log_prob);

  // Drops the prefixes that lack the best one's labels up to `frame`.
  void Settle(int32_t frame);

  // Of prefixes with the same last label and the same future for the scorer, keeps the best.
  void Recombine();

  // As Search's.
  std::vector<Path> Finish(int32_t count) const;
  std::vector<Path> Partial() const;
  int32_t CountStableLabels() const;

  // The entries in use for labels and alignments, dead ones that are not yet swept included.
  int64_t CountNodes() const { return trie_.size() + spans_.size(); }

 private:
  // Log-probabilities summed over the alignments that end in a blank, in a label, and in either.
  struct Mass {
    double blank = kImpossible;
    double label = kImpossible;
    double total = kImpossible;
  };

  // One alignment: the span of its last label, and in `spans_` those before it.
  struct Trail {
    double log_prob = kImpossible;
    TokenSpan last;
    int32_t earlier = kNone;
  };

  struct SpanNode {
    TokenSpan span;
    int32_t parent = kNone;
  };

  struct Prefix {
    Mass mass;
    int32_t node = PrefixTrie::kRoot;
    int32_t label = kNone;
    // The best alignments that end in a blank and in a label.
    Trail blank_trail;
    Trail label_trail;

    const Trail& BestTrail() const {
      return label_trail.log_prob > blank_trail.log_prob ? label_trail : blank_trail;
    }
    const Trail& TrailBefore(int32_t next) const {
      return next == label ? blank_trail : BestTrail();
    }
  };

  struct Carried {
    Mass mass;
    double label_log_prob = kImpossible;
    int32_t parent_slot = kNone;
  };

  double score(int32_t slot) const { return log_prob(slot) + text_score(slot); }
  bool has_lexicon() const { return scorer_ != nullptr && scorer_->has_lexicon(); }
  Trail ExtendTrail(const Prefix& prefix, int32_t label, double log_prob);
  void KeepCarried(int32_t slot);
  void KeepExtension(int32_t slot, int32_t label, double log_prob);
  void KeepUnchanged(int32_t slot);
  void KeepOneThatCanEnd();
  bool NextCanEnd() const;
  void ReplacePrefixes();
  void Sweep();
  int32_t BestSlot() const;
  Path ToPath(int32_t slot, double score) const;

  const int32_t blank_;
  const TextScorer* const scorer_;
  const LogAdder& add_ = LogAdder::Get();
  int32_t frames_ = 0;
  double blank_log_prob_ = 0;
  PrefixTrie trie_;
  TreeArena<SpanNode> spans_;
  std::vector<Prefix> prefixes_;
  std::vector<Prefix> next_prefixes_;
  // Beside the prefixes, or empty without a scorer.
  std::vector<TextState> texts_;
  std::vector<TextState> next_texts_;
  std::vector<Carried> carried_;
  std::vector<int32_t> best_of_kind_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_BEAM_H_
