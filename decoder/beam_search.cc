#include <algorithm>
#include <limits>

#include "decoder/language/text_scorer.h"
#include "decoder/prefix_search.h"
#include "decoder/search.h"

namespace outfeed::ctc {
namespace {

// In frames. Doing these more often would cost more than it saves.
constexpr int32_t kRecombineInterval = 4;
constexpr int32_t kSettleInterval = 8;

// Labels are tried from the most probable down, against a threshold that only rises: the score
// needed to be among the best so far. So a prefix that fails with one label is out for the frame,
// and the frame is over when all are. Nothing is ever sorted.
class BeamSearch final : public PrefixSearch {
 public:
  BeamSearch(int32_t blank, int32_t width, const Pruning& pruning, const TextScorer* scorer)
      : PrefixSearch(blank, width, scorer), pruning_(pruning), scorer_(scorer) {}

  void Step(const Frame& frame) override {
    const double blank_log_prob = frame.LogProb(blank_);
    if (IsOnlyBlank(frame, blank_log_prob)) {
      beam_.AdvanceByBlank(blank_log_prob);
    } else {
      OfferCarried(frame);
      OfferAllExtensions(frame, blank_log_prob);
      const double least = best_score_ - pruning_.beam_threshold;
      if (least > kImpossible) {
        std::erase_if(candidates_, [least](const Candidate& c) { return c.score < least; });
      }
      beam_.Advance(frame, candidates_);
    }
    if (pruning_.recombine && beam_.frames() % kRecombineInterval == 0) beam_.Recombine();
    if (beam_.frames() % kSettleInterval == 0 && beam_.frames() > pruning_.settle_frames) {
      beam_.Settle(beam_.frames() - pruning_.settle_frames);
    }
  }

 private:
  // A prefix that some label may yet extend.
  struct Grower {
    // The most that an extension can score, before its label's log-probability.
    double reach = 0;
    int32_t slot = 0;
  };

  bool IsOnlyBlank(const Frame& frame, double blank_log_prob) const {
    if (blank_log_prob >= pruning_.blank_skip_log_prob) return true;
    if (pruning_.token_min_log_prob == kImpossible || blank_log_prob < frame.best_log_prob())
      return false;
    return frame.ClassesAbove(TokenFloor(frame)).size() == 1;
  }

  double TokenFloor(const Frame& frame) const {
    return std::min(pruning_.token_min_log_prob, frame.best_log_prob());
  }

  void OfferCarried(const Frame& frame) {
    beam_.Carry(frame, TokenFloor(frame));
    candidates_.resize(beam_.size());
    double best_score = kImpossible;
    size_t count = 0;
    for (int32_t slot = 0; slot < beam_.size(); ++slot) {
      const double score = beam_.carried_log_prob(slot) + beam_.text_score(slot);
      candidates_[count] = {score, slot};
      count += score > kImpossible ? 1 : 0;
      best_score = std::max(best_score, score);
    }
    candidates_.resize(count);
    best_score_ = best_score;
    threshold_ = kImpossible;
    cut_size_ = 0;
    Cut();
  }

  void OfferAllExtensions(const Frame& frame, double blank_log_prob) {
    FindGrowers(&TextScorer::Ceiling);
    // Where a label leads the frame, its extensions push out the carried prefixes. Trying it
    // first gives a threshold that spares looking at nearly all the others.
    int32_t leader = blank_;
    if (blank_log_prob < frame.best_log_prob()) {
      leader = frame.BestClass();
      OfferExtensions({frame.best_log_prob(), leader});
      Cut();
    }
    // Hotwords can lift a few labels from far down. Those go by themselves, so that the others keep
    // a tight bound.
    const bool has_hotwords = scorer_ != nullptr && !scorer_->hotwords().empty();
    if (has_hotwords) {
      const double floor = Floor(frame);
      for (const int32_t index : scorer_->hotwords().hot_labels()) {
        const double log_prob = frame.LogProb(index);
        if (index != leader && log_prob >= floor) labels_.push_back({log_prob, index});
      }
      OfferLabels();
      FindGrowers(&TextScorer::ColdCeiling);
    }
    for (const int32_t index : frame.ClassesAbove(Floor(frame))) {
      if (index == blank_ || index == leader || (has_hotwords && scorer_->hotwords().IsHot(index)))
        continue;
      labels_.push_back({frame.LogProb(index), index});
    }
    OfferLabels();
  }

  void FindGrowers(double (TextScorer::*ceiling)(const TextState&) const) {
    growers_.resize(beam_.size());
    double best_reach = kImpossible;
    for (int32_t slot = 0; slot < beam_.size(); ++slot) {
      const double text = scorer_ == nullptr ? 0 : (scorer_->*ceiling)(beam_.text(slot));
      growers_[slot] = {beam_.log_prob(slot) + text, slot};
      best_reach = std::max(best_reach, growers_[slot].reach);
    }
    best_reach_ = best_reach;
  }

  // No less probable label is of use to any grower.
  double Floor(const Frame& frame) const {
    return std::max(LeastUsefulLogProb(best_reach_, threshold_), TokenFloor(frame));
  }

  // Empties `labels_`.
  void OfferLabels() {
    const auto less_probable = [](const Label& a, const Label& b) {
      return a.log_prob < b.log_prob || (a.log_prob == b.log_prob && a.index > b.index);
    };
    std::ranges::make_heap(labels_, less_probable);
    while (!labels_.empty() && !growers_.empty()) {
      OfferExtensions(labels_.front());
      if (candidates_.size() >= 2 * width_) Cut();
      std::ranges::pop_heap(labels_, less_probable);
      labels_.pop_back();
    }
    labels_.clear();
    Cut();
  }

  void OfferExtensions(Label label) {
    const double threshold = threshold_;
    size_t kept = 0;
    for (const Grower grower : growers_) {
      growers_[kept] = grower;
      kept += grower.reach + label.log_prob > threshold ? 1 : 0;
    }
    growers_.resize(kept);

    const double gain = scorer_ == nullptr ? 0 : scorer_->MaxGain(label.index);
    for (const Grower& grower : growers_) {
      double score = beam_.LogProbBefore(grower.slot, label.index) + label.log_prob;
      if (scorer_ != nullptr) {
        const TextState& text = beam_.text(grower.slot);
        if (!(score + text.score + gain > threshold)) continue;
        score += scorer_->Extend(text, label.index).score;
      }
      if (score > threshold && !beam_.HoldsExtension(grower.slot, label.index)) {
        candidates_.push_back({score, grower.slot, label.index});
        best_score_ = std::max(best_score_, score);
      }
    }
  }

  // Keeps the best `width_` candidates, and raises the threshold to what now gets in.
  void Cut() {
    threshold_ = std::max(threshold_, best_score_ - pruning_.beam_threshold);
    if (candidates_.size() < width_ || candidates_.size() == cut_size_) return;
    if (candidates_.size() > width_) {
      std::ranges::nth_element(candidates_, candidates_.begin() + width_, std::greater(),
                               &Candidate::score);
      candidates_.resize(width_);
    }
    cut_size_ = width_;
    double worst = std::numeric_limits<double>::infinity();
    for (const Candidate& candidate : candidates_) worst = std::min(worst, candidate.score);
    threshold_ = std::max(threshold_, worst);
  }

  const Pruning pruning_;
  const TextScorer* const scorer_;

  // These are of the current frame, and are members to keep their memory.
  std::vector<Candidate> candidates_;
  std::vector<Grower> growers_;
  std::vector<Label> labels_;
  double threshold_ = kImpossible;
  double best_score_ = kImpossible;
  double best_reach_ = kImpossible;
  // How many candidates the last cut left.
  size_t cut_size_ = 0;
};

}  // namespace

std::unique_ptr<Search> NewBeamSearch(int32_t blank, int32_t width, const Pruning& pruning,
                                      const TextScorer* scorer) {
  return std::make_unique<BeamSearch>(blank, width, pruning, scorer);
}

}  // namespace outfeed::ctc
