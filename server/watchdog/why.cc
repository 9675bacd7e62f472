#include "server/watchdog/why.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "proto/tensor_conversion.h"
#include "server/runs/user_text.h"
#include "server/series/stream_reader.h"
#include "server/series/tensor_kind.h"
#include "server/watchdog/meaning.h"

namespace outfeed::watchdog {
namespace {

constexpr size_t kLeadUpSteps = 64;
constexpr int kMaxSpread = 100;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Box Steps(int64_t low, int64_t high) {
  Box box = Box::Everything();
  box.step = {low, high};
  return box;
}

absl::StatusOr<bool> OpenAll(const Piece&) { return false; }

Harm HarmOf(const TensorMeaning& meaning, const TensorSummary& summary, bool step_skipped) {
  return HarmOf(meaning, summary.nan_count, summary.pos_inf_count, summary.neg_inf_count,
                step_skipped);
}

// One tensor at one moment of one writer's step.
struct Sighting {
  const WriterInfo* writer = nullptr;
  TensorMeaning meaning;
  Harm harm = Harm::kNone;
  TensorEntry entry;

  auto place() const { return std::tuple(entry.step, meaning.phase, entry.order, meaning.probe); }
};

Sighting Sight(const WriterInfo* writer, std::string_view name, const TensorEntry& entry) {
  const TensorMeaning meaning = MeaningOfTensor(name, entry.form.role);
  return {writer, meaning, HarmOf(meaning, entry.summary, entry.step_skipped), entry};
}

v1::NonFiniteValue Describe(const Sighting& sighting) {
  const TensorEntry& entry = sighting.entry;
  v1::NonFiniteValue value;
  value.set_name(sighting.meaning.name);
  value.set_step(entry.step);
  value.set_rank(sighting.writer->rank);
  value.set_phase(sighting.meaning.phase);
  value.set_value(entry.summary.nan_count > 0       ? std::numeric_limits<double>::quiet_NaN()
                  : entry.summary.pos_inf_count > 0 ? kInfinity
                                                    : -kInfinity);
  value.set_role(sighting.meaning.role);
  value.set_dtype(static_cast<v1::DType>(entry.form.dtype));
  value.set_microbatch(entry.microbatch);
  if (sighting.meaning.probe) return value;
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
  std::map<int64_t, double> lead_up;
};

class Search {
 public:
  Search(BlobCache& blobs, const Call& call, const RunView& run, size_t attempt)
      : blobs_(blobs), call_(call), run_(run), attempt_(attempt) {}

  absl::Status Run(const Rules& rules, v1::GetWhyResponse& why) {
    OUTFEED_ASSIGN_OR_RETURN(const BadLosses losses, FindBadLosses(rules));
    OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<TensorKind>(blobs_, run_, {}));
    for (const Series<TensorKind>& series : snapshot.series) {
      for (const RecordStream<TensorKind>& stream : series.streams) {
        if (stream.writer->attempt == attempt_)
          streams_[stream.writer].push_back({series.name, &stream});
      }
    }
    OUTFEED_ASSIGN_OR_RETURN(const std::vector<Sighting> firsts, FindFirstTensors(losses.step));
    const bool tensor_is_first =
        !firsts.empty() &&
        (losses.of_writer.empty() || std::pair(firsts[0].entry.step, firsts[0].meaning.phase) <
                                         std::pair(losses.step, v1::PHASE_LOSS));
    std::map<int64_t, double> lead_up;
    if (tensor_is_first || !losses.of_writer.empty()) {
      const WriterInfo* writer = tensor_is_first ? nullptr : losses.of_writer.begin()->first;
      if (tensor_is_first) {
        OUTFEED_ASSIGN_OR_RETURN(writer, ChooseWriter(firsts));
      }
      if (!losses.of_writer.empty()) {
        const auto own = losses.of_writer.find(writer);
        *why.mutable_loss() =
            (own == losses.of_writer.end() ? losses.of_writer.begin() : own)->second;
      }
      OUTFEED_RETURN_IF_ERROR(TraceStep(writer,
                                        tensor_is_first ? firsts[0].entry.step : losses.step,
                                        tensor_is_first, why, lead_up));
      if (!why.has_origin()) {
        *why.mutable_origin() = why.loss();
        lead_up = losses.lead_up;
      }
    }
    for (const auto& [step, value] : lead_up) {
      v1::Sample& sample = *why.add_lead_up();
      sample.set_step(step);
      sample.set_value(value);
    }
    why.set_message(TellWhy(why, !streams_.empty()));
    return absl::OkStatus();
  }

 private:
  struct NamedStream {
    std::string_view name;
    const RecordStream<TensorKind>* stream = nullptr;
  };

  template <typename Kind>
  StreamReader<Kind> Reader(const RecordStream<Kind>& stream) const {
    return StreamReader<Kind>(blobs_, call_, run_, stream, Detail::kWithoutHistograms);
  }

  // Adds the stream's last steps before `step`. `measure` gives NaN for a record to leave out.
  template <typename Kind, typename Measure>
  absl::Status AddLeadUp(const RecordStream<Kind>& stream, int64_t step, Measure measure,
                         std::map<int64_t, double>& lead_up) const {
    const int64_t lowest = stream.extent.step.low;
    // Steps may be far apart, so it looks further and further back until it has enough.
    double reach = kLeadUpSteps;
    for (int64_t end = step; end > lowest && lead_up.size() < kLeadUpSteps / 2; reach *= 8) {
      const int64_t begin = reach >= std::min(StepsBetween(lowest, end), 0x1p62)
                                ? lowest
                                : end - static_cast<int64_t>(reach);
      OUTFEED_RETURN_IF_ERROR(
          Reader(stream).Walk(Steps(begin, end - 1), OpenAll, [&](const auto& record) {
            const double value = measure(record);
            if (!std::isfinite(value)) return;
            double& kept = lead_up.try_emplace(record.step, value).first->second;
            kept = std::max(kept, value);
            if (lead_up.size() > kLeadUpSteps) lead_up.erase(lead_up.begin());
          }));
      end = begin;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<BadLosses> FindBadLosses(const Rules& rules) const {
    const Rule& rule = rules[RuleKind::kNonFiniteLoss];
    const NameFilter filter = {
        [&](std::string_view name) { return rules.IsLoss(name) || rule.Covers(name, false); }};
    OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<ScalarKind>(blobs_, run_, filter));
    BadLosses losses;
    std::map<const WriterInfo*, const RecordStream<ScalarKind>*> streams;
    Box window = Box::Everything();
    const auto all_finite = [](const Piece& piece) -> absl::StatusOr<bool> {
      OUTFEED_ASSIGN_OR_RETURN(const ScalarStats total, piece.Total<ScalarKind>());
      return total.nan_count() + total.inf_count() == 0;
    };
    for (const Series<ScalarKind>& series : snapshot.series) {
      if (rule.on && !rule.Covers(series.name)) continue;
      for (const RecordStream<ScalarKind>& stream : series.streams) {
        if (stream.writer->attempt != attempt_) continue;
        OUTFEED_RETURN_IF_ERROR(Reader(stream).Walk(window, all_finite, [&](const Point& point) {
          if (std::isfinite(point.value) || point.count == 0) return;
          if (point.step < losses.step) losses.of_writer.clear();
          losses.step = window.step.high = point.step;
          const auto [place, is_new] = losses.of_writer.try_emplace(stream.writer);
          if (!is_new) return;
          streams[stream.writer] = &stream;
          v1::NonFiniteValue& loss = place->second;
          loss.set_name(series.name);
          loss.set_step(point.step);
          loss.set_rank(stream.writer->rank);
          loss.set_phase(v1::PHASE_LOSS);
          loss.set_value(point.value);
        }));
      }
    }
    if (losses.of_writer.empty()) return losses;
    OUTFEED_RETURN_IF_ERROR(AddLeadUp(
        *streams[losses.of_writer.begin()->first], losses.step,
        [](const Point& point) { return point.value; }, losses.lead_up));
    return losses;
  }

  // Each writer's first harmful tensor, of those that share the earliest step and phase. None lies
  // after `last_step`.
  absl::StatusOr<std::vector<Sighting>> FindFirstTensors(int64_t last_step) const {
    Box window = Steps(Interval::kMin, last_step);
    std::vector<Sighting> firsts;
    for (const auto& [writer, streams] : streams_) {
      std::optional<Sighting> first;
      for (const NamedStream& named : streams) {
        const auto harmless = [&](const Piece& piece) -> absl::StatusOr<bool> {
          OUTFEED_ASSIGN_OR_RETURN(const TensorTotal total, piece.Total<TensorKind>());
          return HarmOf(MeaningOfTensor(named.name, total.form.role), total.summary, false) !=
                 Harm::kCertain;
        };
        OUTFEED_RETURN_IF_ERROR(
            Reader(*named.stream).Walk(window, harmless, [&](const TensorEntry& entry) {
              if (entry.summary.finite_count() == entry.summary.count) return;
              Sighting sighting = Sight(named.stream->writer, named.name, entry);
              if (sighting.harm != Harm::kCertain) return;
              window.step.high = entry.step;
              if (!first.has_value() || sighting.place() < first->place())
                first = std::move(sighting);
            }));
      }
      if (!first.has_value()) continue;
      const auto moment = [](const Sighting& s) {
        return std::pair(s.entry.step, s.meaning.phase);
      };
      if (!firsts.empty() && moment(*first) < moment(firsts[0])) firsts.clear();
      if (firsts.empty() || moment(*first) == moment(firsts[0]))
        firsts.push_back(*std::move(first));
    }
    return firsts;
  }

  // All that a writer showed of one step, in order, and each tensor once.
  absl::StatusOr<std::vector<Sighting>> ReadStep(const WriterInfo* writer, int64_t step) const {
    std::vector<Sighting> all;
    const auto streams = streams_.find(writer);
    if (streams == streams_.end()) return all;
    for (const NamedStream& named : streams->second) {
      OUTFEED_RETURN_IF_ERROR(
          Reader(*named.stream).Walk(Steps(step, step), OpenAll, [&](const TensorEntry& entry) {
            all.push_back(Sight(writer, named.name, entry));
          }));
    }
    std::ranges::stable_sort(all, {}, &Sighting::place);
    const auto repeats = std::ranges::unique(all, [](const Sighting& a, const Sighting& b) {
      return b.meaning.probe && a.meaning.name == b.meaning.name && a.entry.order == b.entry.order;
    });
    all.erase(repeats.begin(), repeats.end());
    return all;
  }

  // A fault crosses ranks within a forward pass when they share a layer. Orders count only within
  // one writer, so the first one's step tells which of their tensors comes first.
  absl::StatusOr<const WriterInfo*> ChooseWriter(const std::vector<Sighting>& firsts) const {
    if (firsts.size() == 1) return firsts[0].writer;
    OUTFEED_ASSIGN_OR_RETURN(const auto step, ReadStep(firsts[0].writer, firsts[0].entry.step));
    absl::flat_hash_map<std::string_view, uint64_t> orders;
    for (const Sighting& sighting : step)
      orders.try_emplace(sighting.meaning.name, sighting.entry.order);
    return std::ranges::min_element(firsts, {},
                                    [&](const Sighting& first) {
                                      const auto known = orders.find(first.meaning.name);
                                      return known == orders.end() ? first.entry.order
                                                                   : known->second;
                                    })
        ->writer;
  }

  // The streams of the sighting's tensor and of its probes.
  std::vector<const RecordStream<TensorKind>*> StreamsOf(const Sighting& sighting) const {
    std::vector<const RecordStream<TensorKind>*> found;
    const std::string probe = absl::StrCat(sighting.meaning.name, kProbeSuffix);
    for (const NamedStream& named : streams_.at(sighting.writer)) {
      if (named.name == probe) found.insert(found.begin(), named.stream);
      if (named.name == sighting.meaning.name) found.push_back(named.stream);
    }
    return found;
  }

  // A mask held -Inf in earlier steps too, and did no harm there.
  absl::StatusOr<bool> IsMask(const Sighting& sighting) const {
    if (HasWord(sighting.meaning.name, "mask")) return true;
    Cell<TensorTotal> before;
    if (sighting.entry.step > Interval::kMin) {
      for (const RecordStream<TensorKind>* stream : StreamsOf(sighting)) {
        OUTFEED_RETURN_IF_ERROR(
            Reader(*stream).AddTotal(Steps(Interval::kMin, sighting.entry.step - 1), before));
      }
    }
    if (before.extent.count == 0) return !HasWord(sighting.meaning.name, "log");
    return before.stats.summary.neg_inf_count > 0;
  }

  // Sets the origin, unless it is the loss, and the spread.
  absl::Status TraceStep(const WriterInfo* writer, int64_t step, bool tensor_is_first,
                         v1::GetWhyResponse& why, std::map<int64_t, double>& lead_up) const {
    OUTFEED_ASSIGN_OR_RETURN(const std::vector<Sighting> sightings, ReadStep(writer, step));
    const Sighting* origin = nullptr;
    for (const Sighting& sighting : sightings) {
      bool counts = sighting.harm == Harm::kCertain;
      if (sighting.harm == Harm::kDoubtful && origin == nullptr) {
        OUTFEED_ASSIGN_OR_RETURN(const bool is_mask, IsMask(sighting));
        counts = !is_mask;
      }
      if (!counts) continue;
      if (origin == nullptr && (tensor_is_first || sighting.meaning.phase < v1::PHASE_LOSS)) {
        origin = &sighting;
      }
      if (why.spread_size() < kMaxSpread) *why.add_spread() = Describe(sighting);
    }
    if (origin == nullptr) return absl::OkStatus();
    *why.mutable_origin() = Describe(*origin);
    why.set_dtype_limit(LargestValue(static_cast<DType>(origin->entry.form.dtype)));
    const auto magnitude = [](const TensorEntry& entry) {
      return std::max(std::abs(entry.summary.min), std::abs(entry.summary.max));
    };
    for (const RecordStream<TensorKind>* stream : StreamsOf(*origin)) {
      OUTFEED_RETURN_IF_ERROR(AddLeadUp(*stream, step, magnitude, lead_up));
    }
    return absl::OkStatus();
  }

  BlobCache& blobs_;
  const Call& call_;
  const RunView& run_;
  const size_t attempt_;
  // In the order of RunView::writers, and so of rank.
  std::map<const WriterInfo*, std::vector<NamedStream>> streams_;
};

}  // namespace

absl::Status FindWhy(BlobCache& blobs, const Call& call, const RunView& run,
                     std::string_view attempt_id, const Rules& rules, v1::GetWhyResponse& why) {
  size_t attempt = run.attempts.empty() ? WriterInfo::kNoAttempt : run.attempts.size() - 1;
  if (!attempt_id.empty()) {
    attempt = std::ranges::find(run.attempts, attempt_id, &AttemptInfo::id) - run.attempts.begin();
    if (attempt == run.attempts.size()) return UnknownAttempt(run, attempt_id);
  }
  if (attempt != WriterInfo::kNoAttempt) why.set_attempt_id(run.attempts[attempt].id);
  return Search(blobs, call, run, attempt).Run(rules, why);
}

absl::Status UnknownAttempt(const RunView& run, std::string_view attempt_id) {
  return absl::NotFoundError(absl::StrCat("the run ", Quoted(run.name), " has no attempt ",
                                          Quoted(attempt_id),
                                          "; `outfeed show` lists its attempts"));
}

}  // namespace outfeed::watchdog
