#include "decoder/search.h"

namespace outfeed::ctc {
namespace {

class GreedySearch final : public Search {
 public:
  explicit GreedySearch(int32_t blank) : blank_(blank), previous_(blank) {}

  void Step(const Frame& frame) override {
    const int32_t label = frame.BestClass();
    const double log_prob = frame.best_log_prob();
    if (label != blank_ && label == previous_) {
      path_.spans.back().Grow(log_prob);
    } else if (label != blank_) {
      path_.labels.push_back(label);
      path_.spans.push_back(TokenSpan::At(frames_, log_prob));
    }
    path_.score = path_.log_prob += log_prob;
    previous_ = label;
    ++frames_;
  }

  std::vector<Path> Finish(int32_t /*count*/) const override { return {path_}; }
  std::vector<Path> Partial() const override { return {path_}; }
  int32_t CountStableLabels() const override { return std::ssize(path_.labels); }
  int64_t CountNodes() const override { return std::ssize(path_.labels); }

 private:
  const int32_t blank_;
  int32_t previous_;
  int32_t frames_ = 0;
  Path path_;
};

}  // namespace

std::unique_ptr<Search> NewGreedySearch(int32_t blank) {
  return std::make_unique<GreedySearch>(blank);
}

}  // namespace outfeed::ctc
