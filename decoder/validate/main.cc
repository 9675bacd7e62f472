#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "decoder/frame.h"
#include "decoder/search.h"
#include "decoder/validate/flags.h"
#include "decoder/validate/problem.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

constexpr double kMaxPrefixes = 1e6;

// A row for each class, as --input has them.
void PrintMatrix(std::string_view title, const Problem& problem, std::span<const double> values) {
  absl::PrintF("%s (a row for each class, a column for each frame):\n", title);
  for (int32_t label = 0; label < problem.classes; ++label) {
    for (int64_t frame = 0; frame < problem.frames; ++frame) {
      absl::PrintF("%s%7.4f", frame == 0 ? "" : " ", values[frame * problem.classes + label]);
    }
    absl::PrintF("\n");
  }
}

// A beam that can hold every label sequence that fits in the frames makes the search exhaustive.
absl::StatusOr<int32_t> WidthForAllPaths(const Problem& problem) {
  // Of the sequences that need just `frames` frames and one fewer. A new label takes one frame, and
  // a repeat two.
  double count = problem.classes - 1;
  double fewer = 0;
  double total = 1;
  for (int32_t frames = 1; frames <= problem.frames && total <= kMaxPrefixes; ++frames) {
    total += count;
    fewer = std::exchange(count, count * (problem.classes - 2) + fewer);
  }
  if (total > kMaxPrefixes || total * problem.frames > 50 * kMaxPrefixes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%d frames of %d classes are too large for --all-paths; use --beam-width instead",
        problem.frames, problem.classes));
  }
  return static_cast<int32_t>(total);
}

absl::StatusOr<Path> Decode(const ValidateFlags& flags, const Problem& problem) {
  if (flags.beam_width < 1 || flags.beam_width > kMaxPrefixes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "--beam-width is %d, but must be from 1 to %.0f", flags.beam_width, kMaxPrefixes));
  }
  std::unique_ptr<Search> search = NewTensorFlowSearch(problem.blank, flags.beam_width);
  if (flags.all_paths) {
    OUTFEED_ASSIGN_OR_RETURN(const int32_t width, WidthForAllPaths(problem));
    search = NewBeamSearch(problem.blank, width);
  }
  OUTFEED_ASSIGN_OR_RETURN(const Emissions emissions, problem.View());
  OUTFEED_RETURN_IF_ERROR(
      ForEachFrame(emissions, {}, [&](const Frame& frame) { search->Step(frame); }));
  // Every frame has a possible class, so some path is possible.
  return search->Finish(1).front();
}

absl::Status Compare(const ValidateFlags& flags, const Path& path) {
  const std::vector<int32_t>& labels = flags.expected_sequence.value_or(path.labels);
  const double log_prob = flags.expected_log_prob.value_or(path.log_prob);
  // The second term is for an expectation near zero that was rounded to four decimals.
  const double tolerance = std::max(0.01 * std::abs(log_prob), 5e-5);
  if (labels == path.labels && std::isfinite(log_prob) &&
      std::abs(path.log_prob - log_prob) <= tolerance) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrFormat(
      "the result is not as expected\n  expected {%s} at Log(P) = %.4f\n  actual   {%s} at Log(P) "
      "= "
      "%.4f",
      absl::StrJoin(labels, ","), log_prob, absl::StrJoin(path.labels, ","), path.log_prob));
}

absl::Status Run(const ValidateFlags& flags) {
  OUTFEED_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(flags));
  if (flags.verbose) PrintMatrix("Input", problem, problem.probs);
  if (problem.labels.has_value() && (flags.verbose || !flags.inference)) {
    absl::PrintF("Sequence:\n%s\n", absl::StrJoin(*problem.labels, " "));
  }
  if (flags.inference) {
    OUTFEED_ASSIGN_OR_RETURN(const Path path, Decode(flags, problem));
    absl::PrintF("Output:\n%s\nP = %.4f\nLog(P) = %.4f\n", absl::StrJoin(path.labels, " "),
                 std::exp(path.log_prob), path.log_prob);
    return Compare(flags, path);
  }
  OUTFEED_ASSIGN_OR_RETURN(const Loss loss, ComputeLoss(problem));
  absl::PrintF("Loss = %.4f\n",
               loss.value / (flags.normalise ? 2 * problem.labels->size() + 1 : 1));
  PrintMatrix("Gradient", problem, loss.gradient);
  return absl::OkStatus();
}

}  // namespace
}  // namespace outfeed::ctc

int main(int argc, char** argv) {
  const auto flags = outfeed::ctc::ParseValidateFlags(argc, argv);
  if (const int* exit_status = std::get_if<int>(&flags)) return *exit_status;
  const absl::Status status = outfeed::ctc::Run(std::get<outfeed::ctc::ValidateFlags>(flags));
  if (status.ok()) return 0;
  std::fflush(stdout);
  absl::FPrintF(stderr, "ctc_model_validate: %s\n", status.message());
  return 1;
}
