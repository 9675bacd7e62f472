#include <cmath>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "decoder/alignment.h"
#include "decoder/log_add.h"
#include "decoder/validate/problem.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

constexpr double kMaxCells = 5e7;

// For each frame and state, the log-probability of the frames before it (or after it, if
// `direction` is -1) over the alignments that are in that state then.
std::vector<double> Sweep(const Problem& problem, const std::vector<int32_t>& states,
                          int direction) {
  const LogAdder& add = LogAdder::Get();
  const int64_t count = std::ssize(states);
  std::vector<double> sums(problem.frames * count, kImpossible);
  const auto frame_at = [&](int64_t i) { return direction > 0 ? i : problem.frames - 1 - i; };
  const auto state_at = [&](int64_t i) { return direction > 0 ? i : count - 1 - i; };
  for (int64_t t = 0; t < problem.frames; ++t) {
    for (int64_t s = 0; s < count; ++s) {
      double& sum = sums[frame_at(t) * count + state_at(s)];
      if (t == 0 && s < 2) sum = 0;
      for (int64_t from = s; t > 0 && from >= 0 && from >= s - 2; --from) {
        const int32_t label = states[state_at(from)];
        // Two states back is the label before a blank, which may be skipped unless it is a repeat.
        if (from == s - 2 && label == states[state_at(s)]) continue;
        sum = add(sum, sums[frame_at(t - 1) * count + state_at(from)] +
                           std::log(problem.probs[frame_at(t - 1) * problem.classes + label]));
      }
    }
  }
  return sums;
}

}  // namespace

absl::StatusOr<Loss> ComputeLoss(const Problem& problem) {
  if (!problem.labels.has_value()) {
    return absl::InvalidArgumentError(
        "the loss of an --input needs its labels; give --expectedSequence, or --inference on");
  }
  std::vector<int32_t> states = {problem.blank};
  for (const int32_t label : *problem.labels) {
    if (label < 0 || label >= problem.classes || label == problem.blank) {
      return absl::InvalidArgumentError(
          absl::StrFormat("--expectedSequence has %d, which is the blank or not a class", label));
    }
    states.insert(states.end(), {label, problem.blank});
  }
  if (1.0 * problem.frames * states.size() > kMaxCells) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "frames times labels is over %.0f, too many for the gradient; use a shorter input",
        kMaxCells / 2));
  }
  OUTFEED_ASSIGN_OR_RETURN(const Emissions emissions, problem.View());
  OUTFEED_ASSIGN_OR_RETURN(const double log_prob,
                           ScoreLabels(emissions, *problem.labels, problem.blank));
  if (log_prob == kImpossible) {
    return absl::InvalidArgumentError("no alignment gives these labels, so the loss is infinite");
  }

  const std::vector<double> before = Sweep(problem, states, 1);
  const std::vector<double> after = Sweep(problem, states, -1);
  Loss loss = {.value = -log_prob, .gradient = problem.probs};
  for (size_t cell = 0; cell < before.size(); ++cell) {
    const size_t place = cell / states.size() * problem.classes + states[cell % states.size()];
    loss.gradient[place] -=
        std::exp(before[cell] + std::log(problem.probs[place]) + after[cell] - log_prob);
  }
  return loss;
}

}  // namespace outfeed::ctc
