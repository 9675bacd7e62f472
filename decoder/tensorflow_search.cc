#include <algorithm>
#include <limits>
#include <utility>

#include "decoder/prefix_search.h"
#include "decoder/search.h"

namespace outfeed::ctc {
namespace {

// TensorFlow starts a running top-k with the carried prefixes, then visits the prefixes best first
// and offers each one's extensions in the order of their labels. When that scan comes to an
// extension that was in the beam but has already been pushed out, it wipes that prefix, which so
// grows no children in this frame. That is its one difference from the standard search.
//
// This makes only the offers that can succeed, and notes when each prefix was pushed out, which
// tells afterwards whether the full scan would have wiped it.
class TensorFlowSearch final : public PrefixSearch {
 public:
  TensorFlowSearch(int32_t blank, int32_t width) : PrefixSearch(blank, width, nullptr) {}

  void Step(const Frame& frame) override {
    beam_.Carry(frame);
    top_.clear();
    for (int32_t slot = 0; slot < beam_.size(); ++slot) {
      top_.push_back({beam_.carried_log_prob(slot), slot});
    }
    std::ranges::make_heap(top_, std::greater(), &Candidate::score);
    pushed_out_.assign(beam_.size(), kNever);
    wiped_.assign(beam_.size(), false);

    labels_.clear();
    if (beam_.size() > 0) {
      for (const int32_t index :
           frame.ClassesAbove(LeastUsefulLogProb(beam_.log_prob(0), Threshold()))) {
        if (index != blank_) labels_.push_back({frame.LogProb(index), index});
      }
    }
    for (int32_t slot = 0; slot < beam_.size() && !labels_.empty(); ++slot) {
      const int32_t parent = beam_.parent_slot(slot);
      wiped_[slot] = parent != kNone && parent < slot && !wiped_[parent] &&
                     pushed_out_[slot] < Moment(parent, beam_.last_label(slot));
      if (!wiped_[slot]) Visit(slot);
    }

    std::erase_if(top_, [](const Candidate& c) { return c.score == kImpossible; });
    // The next frame relies on the slots being best first.
    std::ranges::sort(top_, std::greater(), &Candidate::score);
    beam_.Advance(frame, top_);
  }

 private:
  // A point in the scan: the slot being visited, and the label being offered.
  using Moment = std::pair<int32_t, int32_t>;
  static constexpr Moment kNever = {std::numeric_limits<int32_t>::max(), 0};

  double Threshold() const { return top_.size() < width_ ? kImpossible : top_.front().score; }

  // Also forgets the labels that fail with this prefix, since those after it score less.
  void Visit(int32_t slot) {
    size_t kept = 0;
    for (const Label label : labels_) {
      if (!(beam_.log_prob(slot) + label.log_prob > Threshold())) continue;
      labels_[kept++] = label;
      const double score = beam_.LogProbBefore(slot, label.index) + label.log_prob;
      if (score > Threshold() && !beam_.HoldsExtension(slot, label.index)) {
        Admit({score, slot, label.index});
      }
    }
    labels_.resize(kept);
  }

  void Admit(const Candidate& newcomer) {
    if (top_.size() == width_) {
      const Candidate& worst = top_.front();
      if (worst.label == kNone) pushed_out_[worst.slot] = {newcomer.slot, newcomer.label};
      std::ranges::pop_heap(top_, std::greater(), &Candidate::score);
      top_.pop_back();
    }
    top_.push_back(newcomer);
    std::ranges::push_heap(top_, std::greater(), &Candidate::score);
  }

  // These are of the current frame, and are members to keep their memory.
  std::vector<Candidate> top_;  // A heap with the worst in front.
  std::vector<Label> labels_;
  std::vector<Moment> pushed_out_;
  std::vector<bool> wiped_;
};

}  // namespace

std::unique_ptr<Search> NewTensorFlowSearch(int32_t blank, int32_t width) {
  return std::make_unique<TensorFlowSearch>(blank, width);
}

}  // namespace outfeed::ctc
