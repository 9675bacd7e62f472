#include "decoder/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <span>

namespace outfeed::ctc {

Probs Probs::Random(std::mt19937& random, int32_t frames, int32_t classes, double sharpness,
                    double zero_share) {
  Probs probs = {classes, std::vector<double>(frames * classes)};
  std::normal_distribution<double> logit(0, sharpness);
  std::bernoulli_distribution is_zero(zero_share);
  for (int32_t frame = 0; frame < frames; ++frame) {
    const auto row = std::span(probs.values).subspan(frame * classes, classes);
    double sum = 0;
    while (sum == 0) {
      for (double& prob : row) sum += prob = is_zero(random) ? 0 : std::exp(logit(random));
    }
    for (double& prob : row) prob /= sum;
  }
  return probs;
}

Emissions Probs::View() const {
  const std::array<int64_t, 2> shape = {frames(), classes};
  const auto view = TensorView::Create(DType::kFloat64, shape, std::as_bytes(std::span(values)));
  return Emissions::Create(view.value(), EmissionKind::kProbs).value();
}

void Feed(const Probs& probs, Search& search) {
  if (!ForEachFrame(probs.View(), {}, [&](const Frame& frame) { search.Step(frame); }).ok()) {
    std::abort();
  }
}

std::map<Labels, Enumerated> Enumerate(const Probs& probs, int32_t blank) {
  std::map<Labels, Enumerated> found;
  for (int64_t code = std::llround(std::pow(probs.classes, probs.frames())); code-- > 0;) {
    Labels labels;
    std::vector<TokenSpan> spans;
    double prob = 1;
    int32_t previous = blank;
    int64_t rest = code;
    for (int32_t frame = 0; frame < probs.frames(); ++frame, rest /= probs.classes) {
      const auto label = static_cast<int32_t>(rest % probs.classes);
      const double here = probs.at(frame, label);
      prob *= here;
      if (label != blank && label != previous) {
        labels.push_back(label);
        spans.push_back({.start = frame, .peak = frame});
      }
      if (label != blank) {
        TokenSpan& span = spans.back();
        span.end = frame + 1;
        if (here > probs.at(span.peak, label)) span.peak = frame;
        span.peak_log_prob = static_cast<float>(std::log(probs.at(span.peak, label)));
      }
      previous = label;
    }
    if (prob == 0) continue;
    Enumerated& entry = found[labels];
    entry = prob > entry.best_prob ? Enumerated{entry.prob, prob, spans} : entry;
    entry.prob += prob;
  }
  return found;
}

std::vector<Path> PlainBeamSearch(const Probs& probs, int32_t blank, size_t width,
                                  const std::function<double(const Labels&)>& bonus) {
  struct Mass {
    long double blank = 0;
    long double label = 0;
  };
  std::map<Labels, Mass> masses = {{{}, {.blank = 1}}};
  std::vector<Path> beam = {Path()};
  for (int32_t frame = 0; frame < probs.frames(); ++frame) {
    std::map<Labels, Mass> next;
    for (const Path& path : beam) {
      const Mass mass = masses[path.labels];
      for (int32_t label = 0; label < probs.classes; ++label) {
        const double prob = probs.at(frame, label);
        Labels longer = path.labels;
        longer.push_back(label);
        if (label == blank) {
          next[path.labels].blank += (mass.blank + mass.label) * prob;
        } else if (!path.labels.empty() && path.labels.back() == label) {
          next[path.labels].label += mass.label * prob;
          next[longer].label += mass.blank * prob;
        } else {
          next[longer].label += (mass.blank + mass.label) * prob;
        }
      }
    }
    masses = next;
    beam.clear();
    for (const auto& [labels, mass] : masses) {
      const auto log_prob = static_cast<double>(std::log(mass.blank + mass.label));
      const double score = log_prob + (bonus ? bonus(labels) : 0);
      if (score > kImpossible) beam.push_back({labels, {}, log_prob, score});
    }
    std::ranges::sort(beam, std::greater(), &Path::score);
    beam.resize(std::min(beam.size(), width));
  }
  return beam;
}

}  // namespace outfeed::ctc
