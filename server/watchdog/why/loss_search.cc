#include "server/watchdog/why/loss_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/watchdog/rules/episodes.h"

namespace outfeed::watchdog {
namespace {

// Of one stream's episodes of points that are not finite.
struct BadPoints {
  // The first point of the first that it came back from, and the last step of the last.
  std::optional<Point> passed;
  int64_t last_passed_step = Interval::kMin;
  // The first point of the one that it ends in.
  std::optional<Point> lasting;
};

absl::StatusOr<BadPoints> FindBadPoints(const StreamReader<ScalarKind>& reader) {
  BadPoints bad;
  int64_t last_step = 0;
  uint64_t fine = 0;
  const auto add_fine = [&](uint64_t points) {
    fine += points;
    if (fine < kFinePoints || !bad.lasting.has_value()) return;
    if (!bad.passed.has_value()) bad.passed = bad.lasting;
    bad.last_passed_step = last_step;
    bad.lasting.reset();
  };
  const auto is_all_finite = [&](const Piece& piece) -> absl::StatusOr<bool> {
    OUTFEED_ASSIGN_OR_RETURN(const ScalarStats total, piece.Total<ScalarKind>());
    if (total.nan_count() + total.inf_count() > 0) return false;
    add_fine(piece.extent.count);
    return true;
  };
  OUTFEED_RETURN_IF_ERROR(reader.Walk(Box::Everything(), is_all_finite, [&](const Point& point) {
    if (point.count == 0) return;
    if (std::isfinite(point.value)) return add_fine(1);
    fine = 0;
    last_step = point.step;
    if (!bad.lasting.has_value()) bad.lasting = point;
  }));
  if (fine > 0) add_fine(kFinePoints);
  return bad;
}

}  // namespace

absl::StatusOr<BadLosses> FindBadLosses(BlobCache& blobs, const Call& call, const RunView& run,
                                        size_t attempt, const Rules& rules,
                                        const SeriesNames& others) {
  const Rule& rule = rules[non_finite_loss::kRule];
  const auto is_loss = [&](std::string_view name) {
    const bool usually = IsLoss(rules.RoleOf(name));
    return rule.on ? rule.Covers(name, usually) : usually;
  };
  const NameFilter filter = {
      [&](std::string_view name) { return others.contains(name) || is_loss(name); }};
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<ScalarKind>(blobs, run, filter));
  BadLosses losses;
  std::map<const WriterInfo*, const RecordStream<ScalarKind>*> streams;
  std::map<const RecordStream<ScalarKind>*, BadPoints> found;
  // The last step of each writer's totals that end finite.
  std::map<const WriterInfo*, int64_t> alive_until;
  for (const Series<ScalarKind>& series : snapshot.series) {
    for (const RecordStream<ScalarKind>& stream : series.streams) {
      if (stream.writer->attempt != attempt) continue;
      OUTFEED_ASSIGN_OR_RETURN(found[&stream], FindBadPoints({blobs, call, run, stream}));
      if (found[&stream].lasting || rules.RoleOf(series.name) != ScalarRole::kTotalLoss) continue;
      int64_t& step = alive_until.try_emplace(stream.writer, Interval::kMin).first->second;
      step = std::max(step, stream.extent.step.high);
    }
  }
  for (const Series<ScalarKind>& series : snapshot.series) {
    const BadLosses::Kind lasting = !is_loss(series.name) ? BadLosses::kOtherLasts
                                    : IsTrainedOn(rules.RoleOf(series.name))
                                        ? BadLosses::kTrainingLossLasts
                                        : BadLosses::kLossLasts;
    for (const RecordStream<ScalarKind>& stream : series.streams) {
      if (stream.writer->attempt != attempt) continue;
      const auto describe = [&](const Point& point) {
        v1::NonFiniteValue loss;
        loss.set_name(series.name);
        loss.set_step(point.step);
        loss.set_rank(stream.writer->rank);
        loss.set_phase(v1::PHASE_LOSS);
        loss.set_value(point.value);
        return loss;
      };
      const auto offer = [&](BadLosses::Kind kind, const Point& point) {
        const std::pair offered(kind, point.step);
        const std::pair gravest(losses.kind, losses.step);
        if (offered > gravest) return;
        if (offered < gravest) losses.of_writer.clear();
        losses.kind = kind;
        losses.step = point.step;
        if (losses.of_writer.try_emplace(stream.writer, describe(point)).second)
          streams[stream.writer] = &stream;
      };
      const BadPoints& bad = found[&stream];
      if (bad.lasting.has_value()) {
        const auto alive = alive_until.find(stream.writer);
        const bool is_beside_life = lasting == BadLosses::kTrainingLossLasts &&
                                    alive != alive_until.end() &&
                                    alive->second >= stream.extent.step.high;
        offer(is_beside_life ? BadLosses::kLastsBesideLife : lasting, *bad.lasting);
      }
      if (!bad.passed.has_value() || lasting == BadLosses::kOtherLasts) continue;
      offer(BadLosses::kLossPassed, *bad.passed);
      if (lasting == BadLosses::kTrainingLossLasts) {
        losses.last_passed_step = std::max(losses.last_passed_step, bad.last_passed_step);
      }
      if (!losses.passed.has_value() || bad.passed->step < losses.passed->step())
        losses.passed = describe(*bad.passed);
    }
  }
  if (losses.of_writer.empty()) return losses;
  const StreamReader<ScalarKind> reader(blobs, call, run,
                                        *streams[losses.of_writer.begin()->first]);
  const auto value = [](const Point& point) { return point.value; };
  OUTFEED_RETURN_IF_ERROR(AddLeadUp(reader, losses.step, value, losses.lead_up));
  return losses;
}

}  // namespace outfeed::watchdog
