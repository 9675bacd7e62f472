#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/watchdog/rules/history.h"
#include "server/watchdog/rules/tensor_info.h"
#include "server/watchdog/rules/wording.h"
#include "server/watchdog/why/why.h"

namespace outfeed::watchdog {
namespace {

constexpr int kStepsTold = 32;
constexpr double kGrowth = 4;

// Gradients that have been summed over the step, and weights, are of no one microbatch.
std::string InMicrobatch(const v1::NonFiniteValue& origin, uint32_t microbatches) {
  if (microbatches < 2 || origin.phase() > v1::PHASE_BACKWARD) return "";
  return absl::StrCat(" in microbatch ", origin.microbatch() + uint64_t{1}, " of ", microbatches);
}

std::string OriginLine(const v1::NonFiniteValue& origin, uint32_t microbatches) {
  const v1::TensorSummary& summary = origin.summary();
  const uint64_t bad = summary.nan_count() + summary.pos_inf_count() + summary.neg_inf_count();
  return absl::StrCat("First non-finite tensor: ", Shown(origin.name()), " (",
                      PhaseName(origin.phase()), "), step ", Grouped(origin.step()),
                      InMicrobatch(origin, microbatches), ", rank ", origin.rank(), ": ",
                      origin.has_summary() ? absl::StrCat(Grouped(static_cast<int64_t>(bad)),
                                                          " of ", Counted(summary.count(), "value"))
                                           : absl::StrCat("it held ", Brief(origin.value())),
                      ".");
}

std::string LeadUpLine(const v1::GetWhyResponse& why) {
  const v1::NonFiniteValue& origin = why.origin();
  const bool is_loss = origin.phase() == v1::PHASE_LOSS;
  const std::string_view subject = is_loss ? "it" : "its max";
  if (why.lead_up().empty()) return "Nothing earlier was logged of it.";

  const auto& samples = why.lead_up();
  // Probes cover every step, and the summaries before them only a few. Those say too little.
  const auto gap_before = [&](int i) {
    return StepsBetween(samples[i - 1].step(), samples[i].step());
  };
  int first = samples.size() - 1;
  while (first > 0 && samples.size() - first < kStepsTold &&
         gap_before(first) <= 4 * gap_before(samples.size() - 1)) {
    --first;
  }
  const v1::Sample& last = samples[samples.size() - 1];
  double lowest = last.value();
  double highest = last.value();
  for (int i = first; i < samples.size(); ++i) {
    lowest = std::min(lowest, samples[i].value());
    highest = std::max(highest, samples[i].value());
  }
  const bool grew = lowest > 0 && last.value() >= kGrowth * lowest && last.value() >= highest / 2;
  // The range matters if the tensor was heading for its end, or has passed it.
  const bool overflowed =
      !is_loss && (origin.value() > 0 || last.value() > why.dtype_limit() / 1e3);
  const std::string range =
      overflowed ? absl::StrCat(" (", EndOfRange(static_cast<DType>(origin.dtype())), ")") : "";
  if (grew) {
    int from = samples.size() - 1;
    while (samples[from].value() > 1.1 * lowest) --from;
    return absl::StrCat("Before that ", subject, " grew from ", Brief(samples[from].value()),
                        " to ", Brief(last.value()), " in ",
                        Counted(StepsBetween(samples[from].step(), last.step()), "step"), range,
                        ".");
  }
  const std::string level = Brief(lowest) == Brief(highest)
                                ? absl::StrCat("at ", Brief(highest))
                                : absl::StrCat("between ", Brief(lowest), " and ", Brief(highest));
  // Nothing is known of the steps since a tensor was last seen.
  if (!is_loss && StepsBetween(last.step(), origin.step()) > 1) {
    return absl::StrCat("Before that its max was ", level, ", as last seen at step ",
                        Grouped(last.step()), range, ".");
  }
  const bool like_log_of_zero = origin.phase() == v1::PHASE_FORWARD && origin.value() < 0;
  return absl::StrCat("Before that ", subject, " stayed ", level, " for ",
                      Counted(StepsBetween(samples[first].step(), origin.step()), "step"), range,
                      like_log_of_zero ? "; a sudden -Inf is often the logarithm of zero." : ".");
}

std::string UpstreamSentence(const v1::GetWhyResponse& why) {
  const auto& samples = why.upstream_lead_up();
  if (samples.empty()) return "";
  const v1::Sample& lowest = *std::ranges::min_element(samples, {}, &v1::Sample::value);
  const v1::Sample& last = *samples.rbegin();
  return absl::StrCat(" Upstream, the max of ", Shown(why.upstream()), " grew from ",
                      Brief(lowest.value()), " to ", Brief(last.value()), " in ",
                      Counted(StepsBetween(lowest.step(), last.step()), "step"), ".");
}

}  // namespace

std::string TellWhy(const v1::GetWhyResponse& why, bool has_tensors, bool loss_recovered,
                    uint32_t microbatches) {
  if (!why.has_origin()) return "No loss or tensor has held a harmful NaN or infinity.";
  const v1::NonFiniteValue& loss = why.loss();
  std::vector<std::string> lines;
  lines.push_back(why.has_loss()
                      ? absl::StrCat(Shown(loss.name()), " became ", Brief(loss.value()), " ",
                                     Place(loss.step(), loss.rank()), ".")
                      : absl::StrCat("No loss has ", loss_recovered ? "stayed" : "become",
                                     " non-finite so far."));
  if (why.origin().phase() != v1::PHASE_LOSS) {
    lines.push_back(OriginLine(why.origin(), microbatches));
  } else if (has_tensors) {
    lines.push_back(absl::StrCat("No logged tensor was non-finite before it, so look at how rank ",
                                 why.origin().rank(), " computes it",
                                 InMicrobatch(why.origin(), microbatches), "."));
  } else {
    lines.emplace_back("No tensors were logged; outfeed.torch.watch would show where it began.");
  }
  lines.push_back(LeadUpLine(why) + UpstreamSentence(why));
  return absl::StrJoin(lines, "\n");
}

}  // namespace outfeed::watchdog
