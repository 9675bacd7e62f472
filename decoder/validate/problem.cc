#include "decoder/validate/problem.h"

#include <array>
#include <random>
#include <span>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

constexpr double kMaxRandomCells = 1e7;

absl::StatusOr<Problem> FromInput(const ValidateFlags& flags) {
  const std::vector<int32_t>& shape = flags.input_shape;
  const std::vector<double>& input = *flags.input;
  if (shape.size() != 2 || shape[0] < 1 || shape[1] < 0) {
    return absl::InvalidArgumentError("--input-shape must be {CLASSES,FRAMES}");
  }
  Problem problem = {.frames = shape[1],
                     .classes = shape[0],
                     .blank = flags.blank_class,
                     .labels = flags.expected_sequence};
  if (int64_t{problem.classes} * problem.frames != std::ssize(input)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("--input has %d values, but --input-shape says %d classes of %d frames",
                        input.size(), problem.classes, problem.frames));
  }
  if (problem.blank < 0 || problem.blank >= problem.classes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "--blank-class is %d, but the classes are 0 to %d", problem.blank, problem.classes - 1));
  }
  problem.probs.resize(input.size());
  for (size_t i = 0; i < input.size(); ++i) {
    const size_t label = i / problem.frames;
    const size_t frame = i % problem.frames;
    if (!(input[i] >= 0 && input[i] <= 1)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "--input has %g for class %d in frame %d, but must hold probabilities, even with --log",
          input[i], label, frame));
    }
    problem.probs[frame * problem.classes + label] = input[i];
  }
  return problem;
}

// Only the engine's own numbers are used, since the standard distributions differ between
// libraries.
absl::StatusOr<Problem> Draw(const ValidateFlags& flags) {
  Problem problem = {
      .frames = flags.test_length, .classes = flags.num_classes, .blank = flags.num_classes - 1};
  const int32_t length = flags.sequence_length.value_or(problem.frames / 2);
  if (problem.classes < 2 || problem.frames < 1 ||
      1.0 * problem.frames * problem.classes > kMaxRandomCells) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "--num-classes must be 2 or more, --test-length 1 or more, and their product at most %.0f",
        kMaxRandomCells));
  }
  const int32_t longest = problem.classes == 2 ? (problem.frames + 1) / 2 : problem.frames;
  if (length < 0 || length > longest) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "--sequence-length is %d, but only 0 to %d labels fit in the frames", length, longest));
  }

  std::mt19937 random(flags.seed);
  std::vector<int32_t>& labels = problem.labels.emplace();
  std::vector<int32_t> alignment;
  int32_t spare_frames = problem.frames - length;
  while (std::ssize(labels) < length) {
    const auto label = static_cast<int32_t>(random() % problem.blank);
    if (!labels.empty() && label == labels.back()) {
      if (spare_frames == 0) continue;
      --spare_frames;
      alignment.push_back(problem.blank);
    }
    labels.push_back(label);
    alignment.push_back(label);
  }
  if (alignment.empty()) alignment.push_back(problem.blank);

  // The alignment is stretched evenly over the frames, and gets more than half of each.
  problem.probs.resize(int64_t{problem.frames} * problem.classes);
  for (int64_t frame = 0; frame < problem.frames; ++frame) {
    const auto row = std::span(problem.probs).subspan(frame * problem.classes, problem.classes);
    double noise = 0;
    for (double& prob : row) noise += prob = 1.0 + random() % 1000;
    for (double& prob : row) prob *= 0.2 / noise;
    row[alignment[frame * std::ssize(alignment) / problem.frames]] += 0.8;
  }
  return problem;
}

}  // namespace

absl::StatusOr<Problem> Problem::Create(const ValidateFlags& flags) {
  return flags.input.has_value() ? FromInput(flags) : Draw(flags);
}

absl::StatusOr<Emissions> Problem::View() const {
  const std::array<int64_t, 2> shape = {frames, classes};
  OUTFEED_ASSIGN_OR_RETURN(
      const TensorView view,
      TensorView::Create(DType::kFloat64, shape, std::as_bytes(std::span(probs))));
  return Emissions::Create(view, EmissionKind::kProbs);
}

}  // namespace outfeed::ctc
