#include "server/watchdog/why/why.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "proto/tensor_conversion.h"
#include "server/watchdog/rules/wording.h"
#include "server/watchdog/why/tensor_search.h"

namespace outfeed::watchdog {
namespace {

constexpr int kMaxSpread = 100;
constexpr size_t kMaxUpstream = 32;
constexpr double kUpstreamGrowth = 16;
// What left the loss and the weights finite for so many steps is not what made the loss fail.
constexpr int64_t kStepsOfInnocence = 100;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

v1::NonFiniteValue Describe(const Observation& observation) {
  const TensorEntry& entry = observation.entry;
  v1::NonFiniteValue value;
  value.set_name(observation.info.name);
  value.set_step(entry.step);
  value.set_rank(observation.writer->rank);
  value.set_phase(observation.info.phase);
  value.set_value(entry.summary.nan_count > 0       ? std::numeric_limits<double>::quiet_NaN()
                  : entry.summary.pos_inf_count > 0 ? kInfinity
                                                    : -kInfinity);
  value.set_role(observation.info.role);
  value.set_dtype(static_cast<v1::DType>(entry.form.dtype));
  value.set_microbatch(entry.microbatch);
  if (observation.info.probe) return value;
  value.mutable_shape()->Add(entry.form.shape.begin(), entry.form.shape.end());
  ToProto(entry.summary, *value.mutable_summary());
  value.mutable_summary()->clear_histogram();
  return value;
}

struct Suspects {
  // As TensorSearch::FindFirsts gives them.
  std::vector<Observation> firsts;
  // An earlier one that the run lived through, and the tensors that it has been living with.
  std::optional<Observation> survived;
  std::set<std::string_view> chronic;
};

bool IsAny(const TensorInfo&) { return true; }
bool IsWeight(const TensorInfo& tensor) { return tensor.phase == v1::PHASE_UPDATE; }

absl::StatusOr<Suspects> FindSuspects(const TensorSearch& search, const BadLosses& losses) {
  Suspects earliest;
  OUTFEED_ASSIGN_OR_RETURN(earliest.firsts,
                           search.FindFirsts(Steps(Interval::kMin, losses.step), IsAny));
  if (earliest.firsts.empty() || losses.step == Interval::kMax) return earliest;
  // What made the loss fail once, and let it recover, did not make it fail again.
  if (earliest.firsts[0].entry.step <= losses.last_passed_step &&
      losses.last_passed_step < losses.step) {
    Suspects later = {.survived = earliest.firsts[0]};
    OUTFEED_ASSIGN_OR_RETURN(
        later.firsts, search.FindFirsts(Steps(losses.last_passed_step + 1, losses.step), IsAny));
    return later;
  }
  if (StepsBetween(earliest.firsts[0].entry.step, losses.step) <= kStepsOfInnocence)
    return earliest;
  const int64_t recent = losses.step - kStepsOfInnocence;
  OUTFEED_ASSIGN_OR_RETURN(const auto weights,
                           search.FindFirsts(Steps(Interval::kMin, recent - 1), IsWeight));
  if (!weights.empty()) return earliest;

  const Observation& first = earliest.firsts[0];
  const int64_t before = std::max(recent, Interval::kMin + kStepsOfInnocence) - kStepsOfInnocence;
  Suspects later = {.survived = first};
  OUTFEED_ASSIGN_OR_RETURN(later.chronic, search.NamesHarmedIn(Steps(before, recent - 1)));
  const auto is_new = [&](const TensorInfo& tensor) {
    return !later.chronic.contains(tensor.name);
  };
  OUTFEED_ASSIGN_OR_RETURN(later.firsts, search.FindFirsts(Steps(recent, losses.step), is_new));
  const bool recovered =
      !later.chronic.contains(first.info.name) && search.LastStepOf(first) >= before;
  // With nothing else to blame, what never recovered may have reached the loss only now.
  if (!recovered && later.firsts.empty()) return earliest;
  return later;
}

void CopyLeadUp(const ValuesByStep& lead_up,
                google::protobuf::RepeatedPtrField<v1::Sample>& samples) {
  for (const auto& [step, value] : lead_up) {
    v1::Sample& sample = *samples.Add();
    sample.set_step(step);
    sample.set_value(value);
  }
}

// Of the outputs shortly before the origin, the first that has grown about as much as any.
absl::Status FindUpstream(const TensorSearch& search, std::span<const Observation> before,
                          v1::GetWhyResponse& why) {
  std::vector<std::pair<const Observation*, ValuesByStep>> grown;
  const auto growth = [](const auto& one) {
    return one.second.rbegin()->second / std::ranges::min(one.second | std::views::values);
  };
  for (const Observation& seen : before.last(std::min(before.size(), kMaxUpstream))) {
    if (seen.info.phase != v1::PHASE_FORWARD || seen.info.harm != Harm::kNone) continue;
    OUTFEED_ASSIGN_OR_RETURN(ValuesByStep lead_up, search.LeadUpTo(seen));
    lead_up[seen.entry.step] =
        std::max(std::abs(seen.entry.summary.min), std::abs(seen.entry.summary.max));
    grown.emplace_back(&seen, std::move(lead_up));
    if (!(growth(grown.back()) >= kUpstreamGrowth && growth(grown.back()) < kInfinity))
      grown.pop_back();
  }
  if (grown.empty()) return absl::OkStatus();
  const double most = growth(*std::ranges::max_element(grown, {}, growth));
  const auto& [first, lead_up] =
      *std::ranges::find_if(grown, [&](const auto& one) { return growth(one) >= most / 2; });
  why.set_upstream(first->info.name);
  CopyLeadUp(lead_up, *why.mutable_upstream_lead_up());
  return absl::OkStatus();
}

// Fills in the origin, the loss, the spread and how many microbatches the step had, and returns the
// lead-up.
absl::StatusOr<ValuesByStep> Trace(const TensorSearch& search, const BadLosses& losses,
                                   const Suspects& suspects, v1::GetWhyResponse& why,
                                   uint32_t& microbatches) {
  const std::vector<Observation>& firsts = suspects.firsts;
  if (firsts.empty() && losses.of_writer.empty()) return ValuesByStep();
  const bool tensor_is_first =
      !firsts.empty() && (losses.of_writer.empty() || firsts[0].entry.step < losses.step ||
                          firsts[0].info.phase < v1::PHASE_LOSS || firsts[0].in_earlier_round);
  // The loss that was logged may be the mean of all ranks'. A rank's own gradient tells whose it
  // is.
  const WriterInfo* writer = nullptr;
  if (tensor_is_first || (!firsts.empty() && firsts[0].info.phase == v1::PHASE_BACKWARD)) {
    OUTFEED_ASSIGN_OR_RETURN(writer, search.ChooseWriter(firsts));
  } else {
    writer = losses.of_writer.begin()->first;
  }
  if (!losses.of_writer.empty()) {
    const auto own = losses.of_writer.find(writer);
    *why.mutable_loss() = (own == losses.of_writer.end() ? losses.of_writer.begin() : own)->second;
  }

  OUTFEED_ASSIGN_OR_RETURN(
      const std::vector<Observation> step,
      search.ReadStep(writer, tensor_is_first ? firsts[0].entry.step : losses.step));
  const Observation* origin = nullptr;
  for (const Observation& observation : step) {
    microbatches = std::max(microbatches, observation.entry.microbatch + 1);
    bool counts = observation.info.harm == Harm::kCertain &&
                  !suspects.chronic.contains(observation.info.name);
    if (observation.info.harm == Harm::kDoubtful && origin == nullptr) {
      OUTFEED_ASSIGN_OR_RETURN(const bool is_mask, search.IsMask(observation));
      counts = !is_mask;
    }
    if (!counts) continue;
    if (origin == nullptr && (tensor_is_first || observation.info.phase < v1::PHASE_LOSS)) {
      origin = &observation;
    }
    if (why.spread_size() < kMaxSpread) *why.add_spread() = Describe(observation);
  }
  if (origin == nullptr) {
    *why.mutable_origin() = why.loss();
    why.mutable_origin()->set_rank(writer->rank);
    // The backward pass of the loss that failed is the first to show it.
    if (!why.spread().empty() && why.spread(0).phase() == v1::PHASE_BACKWARD) {
      why.mutable_origin()->set_microbatch(why.spread(0).microbatch());
    } else {
      microbatches = 0;
    }
    return losses.lead_up;
  }
  *why.mutable_origin() = Describe(*origin);
  why.set_dtype_limit(LargestValue(static_cast<DType>(origin->entry.form.dtype)));
  if (origin->info.phase == v1::PHASE_FORWARD) {
    OUTFEED_RETURN_IF_ERROR(FindUpstream(search, {step.data(), origin}, why));
  }
  return search.LeadUpTo(*origin);
}

}  // namespace

absl::Status FindWhy(BlobCache& blobs, const Call& call, const RunView& run,
                     std::string_view attempt_id, const Rules& rules, const SeriesNames& others,
                     v1::GetWhyResponse& why) {
  size_t attempt = WriterInfo::kNoAttempt;
  if (!attempt_id.empty()) {
    attempt = std::ranges::find(run.attempts, attempt_id, &AttemptInfo::id) - run.attempts.begin();
  }
  why.set_attempt_id(attempt_id);
  OUTFEED_ASSIGN_OR_RETURN(BadLosses losses,
                           FindBadLosses(blobs, call, run, attempt, rules, others));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<TensorKind>(blobs, run, {}));
  const TensorSearch search(blobs, call, run, attempt, snapshot);
  if (losses.kind == BadLosses::kLossPassed && losses.step < Interval::kMax) {
    // A job that its weights have stopped may log no loss after.
    OUTFEED_ASSIGN_OR_RETURN(const auto weights,
                             search.FindFirsts(Steps(losses.step + 1, Interval::kMax), IsWeight));
    if (!weights.empty()) {
      losses = {.step = weights[0].entry.step,
                .passed = losses.passed,
                .last_passed_step = losses.last_passed_step};
    }
  }
  OUTFEED_ASSIGN_OR_RETURN(const Suspects suspects, FindSuspects(search, losses));
  // A tensor says more than a norm of it does.
  if (losses.kind == BadLosses::kOtherLasts && !suspects.firsts.empty()) losses = {};
  uint32_t microbatches = 0;
  OUTFEED_ASSIGN_OR_RETURN(const ValuesByStep lead_up,
                           Trace(search, losses, suspects, why, microbatches));
  CopyLeadUp(lead_up, *why.mutable_lead_up());
  why.set_message(TellWhy(why, !search.empty(), losses.passed.has_value(), microbatches));
  if (const std::optional<Observation>& earlier = suspects.survived; earlier.has_value()) {
    absl::StrAppend(why.mutable_message(), "\nLong before, ", Shown(earlier->info.name),
                    " was non-finite ", Place(earlier->entry.step, earlier->writer->rank),
                    ", and the run lived through it.");
  } else if (losses.kind == BadLosses::kLossPassed) {
    absl::StrAppend(why.mutable_message(), "\nThe run lived through it: ", Shown(why.loss().name()),
                    " was finite again.");
  } else if (losses.passed.has_value() && losses.passed->step() < losses.step && why.has_origin()) {
    absl::StrAppend(why.mutable_message(), "\nEarlier, ", Shown(losses.passed->name()),
                    " was non-finite ", Place(losses.passed->step(), losses.passed->rank()),
                    ", and the run lived through it.");
  }
  return absl::OkStatus();
}

}  // namespace outfeed::watchdog
