#include "server/watchdog/why/tensor_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "formats/text/words.h"

namespace outfeed::watchdog {
namespace {

TensorInfo InfoOfStored(std::string_view series, const TensorForm& form,
                        const TensorSummary& summary, bool step_skipped) {
  return InfoOf({series, static_cast<v1::TensorRole>(form.role), static_cast<v1::Phase>(form.phase),
                 form.probe, form.of_output},
                {summary.nan_count > 0 || summary.pos_inf_count > 0, summary.neg_inf_count > 0,
                 step_skipped});
}

Observation Observe(const WriterInfo* writer, std::string_view series, const TensorEntry& entry) {
  return {writer, InfoOfStored(series, entry.form, entry.summary, entry.step_skipped), entry};
}

// Sorts some of one writer's step. Only probes show where a round ends, since a job may log its
// own tensors in any order.
void PutInOrder(std::vector<Observation>& step) {
  uint64_t bad_update = std::numeric_limits<uint64_t>::max();
  for (const Observation& seen : step) {
    if (seen.info.probe && seen.info.phase == v1::PHASE_UPDATE && seen.info.harm != Harm::kNone) {
      bad_update = std::min(bad_update, seen.entry.order);
    }
  }
  const bool has_later_round = std::ranges::any_of(step, [&](const Observation& seen) {
    return seen.entry.order > bad_update && seen.info.phase == v1::PHASE_FORWARD;
  });
  for (Observation& seen : step) {
    seen.after_bad_update = has_later_round && seen.entry.order > bad_update;
    seen.in_earlier_round = has_later_round && !seen.after_bad_update;
  }
  std::ranges::stable_sort(step, {}, &Observation::place);
}

}  // namespace

TensorSearch::TensorSearch(BlobCache& blobs, const Call& call, const RunView& run, size_t attempt,
                           const Snapshot<TensorKind>& snapshot)
    : blobs_(blobs), call_(call), run_(run) {
  for (const Series<TensorKind>& series : snapshot.series) {
    for (const Stream& stream : series.streams) {
      if (stream.writer->attempt != attempt) continue;
      streams_[stream.writer].push_back({series.name, &stream});
    }
  }
}

absl::Status TensorSearch::VisitHarm(std::span<const NamedStream> streams, const Box& steps,
                                     absl::FunctionRef<bool(const TensorInfo&)> accept,
                                     absl::FunctionRef<void(Observation)> visit) const {
  for (const NamedStream& named : streams) {
    const auto pass_over = [&](const Piece& piece) -> absl::StatusOr<bool> {
      OUTFEED_ASSIGN_OR_RETURN(const TensorTotal total, piece.Total<TensorKind>());
      const TensorInfo info = InfoOfStored(named.name, total.form, total.summary, false);
      return info.harm != Harm::kCertain || !accept(info);
    };
    const auto look = [&](const TensorEntry& entry) {
      if (entry.summary.finite_count() == entry.summary.count) return;
      Observation observation = Observe(named.stream->writer, named.name, entry);
      if (observation.info.harm == Harm::kCertain && accept(observation.info))
        visit(std::move(observation));
    };
    OUTFEED_RETURN_IF_ERROR(Reader(*named.stream).Walk(steps, pass_over, look));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Observation>> TensorSearch::FindFirsts(
    Box steps, absl::FunctionRef<bool(const TensorInfo&)> accept) const {
  const auto moment = [](const Observation& s) { return std::pair(s.entry.step, s.info.phase); };
  std::vector<Observation> firsts;
  for (const auto& [writer, streams] : streams_) {
    std::vector<Observation> step;
    OUTFEED_RETURN_IF_ERROR(VisitHarm(streams, steps, accept, [&](Observation observation) {
      if (observation.entry.step < steps.step.high) step.clear();
      steps.step.high = observation.entry.step;
      step.push_back(std::move(observation));
    }));
    if (step.empty()) continue;
    PutInOrder(step);
    if (!firsts.empty() && moment(step[0]) < moment(firsts[0])) firsts.clear();
    if (firsts.empty() || moment(step[0]) == moment(firsts[0]))
      firsts.push_back(std::move(step[0]));
  }
  return firsts;
}

absl::StatusOr<std::set<std::string_view>> TensorSearch::NamesHarmedIn(const Box& steps) const {
  std::set<std::string_view> names;
  const auto is_new = [&](const TensorInfo& info) { return !names.contains(info.name); };
  for (const auto& [writer, streams] : streams_) {
    OUTFEED_RETURN_IF_ERROR(VisitHarm(streams, steps, is_new, [&](const Observation& observation) {
      names.insert(observation.info.name);
    }));
  }
  return names;
}

// A fault crosses ranks within a pass when they share a layer. Orders count only within one
// writer, so the first one's step tells which of their tensors comes first.
absl::StatusOr<const WriterInfo*> TensorSearch::ChooseWriter(
    std::span<const Observation> firsts) const {
  if (firsts.size() == 1) return firsts[0].writer;
  OUTFEED_ASSIGN_OR_RETURN(const auto step, ReadStep(firsts[0].writer, firsts[0].entry.step));
  absl::flat_hash_map<std::string_view, uint64_t> orders;
  for (const Observation& seen : step) orders.try_emplace(seen.info.name, seen.entry.order);
  const auto order_of = [&](const Observation& first) {
    const auto known = orders.find(first.info.name);
    return known == orders.end() ? first.entry.order : known->second;
  };
  return std::ranges::min_element(firsts, {}, order_of)->writer;
}

absl::StatusOr<std::vector<Observation>> TensorSearch::ReadStep(const WriterInfo* writer,
                                                                int64_t step) const {
  std::vector<Observation> all;
  const auto streams = streams_.find(writer);
  if (streams == streams_.end()) return all;
  for (const NamedStream& named : streams->second) {
    const auto add = [&](const TensorEntry& entry) {
      all.push_back(Observe(writer, named.name, entry));
    };
    OUTFEED_RETURN_IF_ERROR(Reader(*named.stream).Walk(Steps(step, step), OpenEveryPiece, add));
  }
  PutInOrder(all);
  const auto repeats = std::ranges::unique(all, [](const Observation& a, const Observation& b) {
    return b.info.probe && a.info.name == b.info.name && a.entry.order == b.entry.order;
  });
  all.erase(repeats.begin(), repeats.end());
  return all;
}

// A mask held -Inf in earlier steps too, and did no harm there.
absl::StatusOr<bool> TensorSearch::IsMask(const Observation& observation) const {
  if (HasWord(observation.info.name, "mask")) return true;
  Cell<TensorTotal> before;
  if (observation.entry.step > Interval::kMin) {
    const Box earlier = Steps(Interval::kMin, observation.entry.step - 1);
    for (const Stream* stream : StreamsOf(observation)) {
      OUTFEED_RETURN_IF_ERROR(Reader(*stream).AddTotal(earlier, before));
    }
  }
  if (before.extent.count == 0) return !HasWord(observation.info.name, "log");
  return before.stats.summary.neg_inf_count > 0;
}

absl::StatusOr<ValuesByStep> TensorSearch::LeadUpTo(const Observation& observation) const {
  const auto magnitude = [](const TensorEntry& entry) {
    return std::max(std::abs(entry.summary.min), std::abs(entry.summary.max));
  };
  ValuesByStep lead_up;
  for (const Stream* stream : StreamsOf(observation)) {
    OUTFEED_RETURN_IF_ERROR(AddLeadUp(Reader(*stream), observation.entry.step, magnitude, lead_up));
  }
  return lead_up;
}

int64_t TensorSearch::LastStepOf(const Observation& observation) const {
  int64_t last = observation.entry.step;
  for (const Stream* stream : StreamsOf(observation))
    last = std::max(last, stream->extent.step.high);
  return last;
}

std::vector<const TensorSearch::Stream*> TensorSearch::StreamsOf(
    const Observation& observation) const {
  std::vector<const Stream*> found;
  const std::string probe = absl::StrCat(observation.info.name, kProbeSuffix);
  for (const NamedStream& named : streams_.at(observation.writer)) {
    if (named.name == probe) found.insert(found.begin(), named.stream);
    if (named.name == observation.info.name) found.push_back(named.stream);
  }
  return found;
}

}  // namespace outfeed::watchdog
