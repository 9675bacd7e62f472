#include "server/watchdog/why/why.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "proto/tensor_conversion.h"
#include "server/watchdog/rules/wording.h"
#include "server/watchdog/why/tensor_search.h"

namespace outfeed::watchdog {
namespace {

constexpr int kMaxSpread = 100;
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

// The first step with a non-finite loss, and who had one there.
struct BadLosses {
  int64_t step = Interval::kMax;
  std::map<const WriterInfo*, v1::NonFiniteValue> of_writer;
  // Of the first of those writers.
  ValuesByStep lead_up;
};

absl::StatusOr<BadLosses> FindBadLosses(BlobCache& blobs, const Call& call, const RunView& run,
                                        size_t attempt, const Rules& rules) {
  const Rule& rule = rules[non_finite_loss::kRule];
  const NameFilter filter = {[&](std::string_view name) {
    return rule.on ? rule.Covers(name, rules.IsLoss(name)) : rules.IsLoss(name);
  }};
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<ScalarKind>(blobs, run, filter));
  BadLosses losses;
  std::map<const WriterInfo*, const RecordStream<ScalarKind>*> streams;
  Box window = Box::Everything();
  const auto all_finite = [](const Piece& piece) -> absl::StatusOr<bool> {
    OUTFEED_ASSIGN_OR_RETURN(const ScalarStats total, piece.Total<ScalarKind>());
    return total.nan_count() + total.inf_count() == 0;
  };
  for (const Series<ScalarKind>& series : snapshot.series) {
    for (const RecordStream<ScalarKind>& stream : series.streams) {
      if (stream.writer->attempt != attempt) continue;
      const auto look = [&](const Point& point) {
        if (std::isfinite(point.value) || point.count == 0) return;
        if (point.step < losses.step) losses.of_writer.clear();
        losses.step = window.step.high = point.step;
        if (losses.of_writer.contains(stream.writer)) return;
        streams[stream.writer] = &stream;
        v1::NonFiniteValue& loss = losses.of_writer[stream.writer];
        loss.set_name(series.name);
        loss.set_step(point.step);
        loss.set_rank(stream.writer->rank);
        loss.set_phase(v1::PHASE_LOSS);
        loss.set_value(point.value);
      };
      const StreamReader<ScalarKind> reader(blobs, call, run, stream);
      OUTFEED_RETURN_IF_ERROR(reader.Walk(window, all_finite, look));
    }
  }
  if (losses.of_writer.empty()) return losses;
  const StreamReader<ScalarKind> reader(blobs, call, run,
                                        *streams[losses.of_writer.begin()->first]);
  const auto value = [](const Point& point) { return point.value; };
  OUTFEED_RETURN_IF_ERROR(AddLeadUp(reader, losses.step, value, losses.lead_up));
  return losses;
}

struct Suspects {
  // As TensorSearch::FindFirsts gives them.
  std::vector<Observation> firsts;
  // An earlier one that the run lived through, and the tensors that it has been living with.
  std::optional<Observation> survived;
  std::set<std::string_view> chronic;
};

absl::StatusOr<Suspects> FindSuspects(const TensorSearch& search, const BadLosses& losses) {
  Suspects earliest;
  OUTFEED_ASSIGN_OR_RETURN(earliest.firsts,
                           search.FindFirsts(Steps(Interval::kMin, losses.step),
                                             [](const TensorInfo&) { return true; }));
  if (earliest.firsts.empty() || losses.of_writer.empty() ||
      StepsBetween(earliest.firsts[0].entry.step, losses.step) <= kStepsOfInnocence) {
    return earliest;
  }
  const int64_t recent = losses.step - kStepsOfInnocence;
  const auto is_weight = [](const TensorInfo& tensor) { return tensor.phase == v1::PHASE_UPDATE; };
  OUTFEED_ASSIGN_OR_RETURN(const auto weights,
                           search.FindFirsts(Steps(Interval::kMin, recent - 1), is_weight));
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
  return search.LeadUpTo(*origin);
}

}  // namespace

absl::Status FindWhy(BlobCache& blobs, const Call& call, const RunView& run,
                     std::string_view attempt_id, const Rules& rules, v1::GetWhyResponse& why) {
  size_t attempt = WriterInfo::kNoAttempt;
  if (!attempt_id.empty()) {
    attempt = std::ranges::find(run.attempts, attempt_id, &AttemptInfo::id) - run.attempts.begin();
  }
  why.set_attempt_id(attempt_id);
  OUTFEED_ASSIGN_OR_RETURN(const BadLosses losses, FindBadLosses(blobs, call, run, attempt, rules));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<TensorKind>(blobs, run, {}));
  const TensorSearch search(blobs, call, run, attempt, snapshot);
  OUTFEED_ASSIGN_OR_RETURN(const Suspects suspects, FindSuspects(search, losses));
  uint32_t microbatches = 0;
  OUTFEED_ASSIGN_OR_RETURN(const ValuesByStep lead_up,
                           Trace(search, losses, suspects, why, microbatches));
  for (const auto& [step, value] : lead_up) {
    v1::Sample& sample = *why.add_lead_up();
    sample.set_step(step);
    sample.set_value(value);
  }
  why.set_message(TellWhy(why, !search.empty(), microbatches));
  if (const std::optional<Observation>& earlier = suspects.survived; earlier.has_value()) {
    absl::StrAppend(why.mutable_message(), "\nLong before, ", Shown(earlier->info.name),
                    " was non-finite ", Place(earlier->entry.step, earlier->writer->rank),
                    ", and the run lived through it.");
  }
  return absl::OkStatus();
}

}  // namespace outfeed::watchdog
