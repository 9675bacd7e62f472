#include "server/watchdog/past.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "server/series/stream_reader.h"

namespace outfeed::watchdog {
namespace {

// Of a series whose trend matters: so many points are read whole, and of more, so many at the end.
constexpr uint64_t kWholeCurve = 32'768;
constexpr uint64_t kEndOfCurve = 2'048;
// Of the others, only the beginning and the end matter.
constexpr uint64_t kFirstRecords = 8;
constexpr uint64_t kLastRecords = 32;
// Records decoded for one writer.
constexpr int64_t kMaxPoints = 512 << 10;
constexpr int64_t kMaxTensors = 32 << 10;

template <typename Kind>
struct Recalled {
  // The highest step of its stream so far, so that sorting by it keeps each stream in order.
  int64_t reached = 0;
  uint32_t name_index = 0;
  typename Kind::Record record;
};

void Append(const Recalled<ScalarKind>& point, v1::Batch& batch) {
  if (point.record.count == 0) return;
  v1::ScalarRows& rows = *batch.mutable_scalars();
  rows.add_steps(point.record.step);
  rows.add_times_ms(point.record.time_ms);
  rows.add_sizes(1);
  rows.add_name_indexes(point.name_index);
  rows.add_values(point.record.value);
}

void Append(const Recalled<TensorKind>& tensor, v1::Batch& batch) {
  v1::TensorRecord& record = *batch.add_tensors();
  TensorKind::ToMessage(tensor.record, record);
  record.set_name_index(tensor.name_index);
}

// Of a long curve it reads a chunk for each of the windows that LossTrend keeps.
template <typename Kind>
absl::Status ReadStream(const StreamReader<Kind>& reader, bool is_curve, int64_t end_step,
                        uint32_t name_index, std::vector<Recalled<Kind>>& found, int64_t& budget) {
  Box window = Box::Everything();
  window.step.high = end_step;
  OUTFEED_ASSIGN_OR_RETURN(const Extent extent, reader.ExtentIn(window));
  const uint64_t last =
      extent.count - std::min(extent.count, is_curve ? kEndOfCurve : kLastRecords);
  uint64_t index = 0;
  const auto skips = [&](const Piece& piece) {
    const uint64_t end = index + piece.extent.count;
    const auto window_of = [](double count) { return std::floor(2 * std::log2(count)); };
    const bool is_wanted =
        index == 0 || end > last || !window.Contains(piece.extent) ||
        (is_curve && (extent.count <= kWholeCurve || window_of(index) != window_of(end)));
    if (!is_wanted) index = end;
    return !is_wanted;
  };
  int64_t reached = Interval::kMin;
  return reader.Walk(window, skips, [&](const typename Kind::Record& record) {
    reached = std::max(reached, record.step);
    if (is_curve || index < kFirstRecords || index >= last)
      found.push_back({reached, name_index, record});
    ++index;
    --budget;
  });
}

// `importance` is above 0 for a curve, and the highest are read first.
template <typename Kind>
absl::Status ReadKind(BlobCache& blobs, const RunView& run, const PastOf& writer, int64_t budget,
                      absl::FunctionRef<int(std::string_view)> importance, Past& past) {
  const NameFilter filter = {[](std::string_view name) { return !IsSystemName(name); }};
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<Kind>(blobs, run, filter));
  std::vector<std::pair<int, const Series<Kind>*>> ranked;
  ranked.reserve(snapshot.series.size());
  for (const Series<Kind>& series : snapshot.series)
    ranked.emplace_back(importance(series.name), &series);
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& one) { return one.first; });

  const Call call;
  std::vector<Recalled<Kind>> resumed;
  std::vector<Recalled<Kind>> own;
  for (const auto& [weight, series] : ranked) {
    if (budget <= 0) break;
    const uint32_t name_index = past.own.names_size();
    past.own.add_names(series->name);
    for (const RecordStream<Kind>& stream : series->streams) {
      const bool is_own = stream.writer->slot == writer.slot;
      const int64_t end =
          std::min(stream.superseded_from.value_or(Interval::kMax), writer.first_step);
      if (!is_own && end == Interval::kMin) continue;
      const StreamReader<Kind> reader(blobs, call, run, stream, Detail::kWithoutHistograms);
      OUTFEED_RETURN_IF_ERROR(ReadStream(reader, weight > 0, is_own ? Interval::kMax : end - 1,
                                         name_index, is_own ? own : resumed, budget));
    }
  }
  for (auto [found, batch] : {std::pair(&resumed, &past.resumed), std::pair(&own, &past.own)}) {
    std::ranges::stable_sort(*found, {}, &Recalled<Kind>::reached);
    for (const Recalled<Kind>& one : *found) Append(one, *batch);
  }
  return absl::OkStatus();
}

void KeepWriters(absl::FunctionRef<bool(const WriterInfo&)> keeps, RunView& run) {
  std::erase_if(run.writers, [&](const WriterInfo& writer) { return !keeps(writer); });
  for (auto& [shard, slots] : run.shards) std::ranges::fill(slots, RunView::kElsewhere);
  run.IndexWriters();
}

}  // namespace

absl::StatusOr<Past> ReadPast(BlobCache& blobs, RunView run, const PastOf& writer,
                              const Rules& rules) {
  const size_t attempt =
      std::ranges::find(run.attempts, writer.attempt_id, &AttemptInfo::id) - run.attempts.begin();
  const auto is_own = [&](const WriterInfo& other) { return other.slot == writer.slot; };
  const auto came_before = [&](const WriterInfo& other) {
    return attempt < run.attempts.size() && other.attempt < attempt && other.rank == writer.rank &&
           other.kind == WriterInfo::Kind::kRank && run.attempts[other.attempt].supersedes;
  };
  const auto importance = [&](std::string_view name) {
    const ScalarRole role = rules.RoleOf(name);
    if (role == ScalarRole::kTotalLoss) return 3;
    if (Rules::Names(rules.on_scalar, name) || Rules::Names(rules.on_loss, name)) return 3;
    if (role == ScalarRole::kOther || role == ScalarRole::kReward) return 0;
    return IsTrainedOn(role) ? 1 : 2;
  };
  Past past;
  KeepWriters([&](const WriterInfo& other) { return is_own(other) || came_before(other); }, run);
  OUTFEED_RETURN_IF_ERROR(ReadKind<ScalarKind>(blobs, run, writer, kMaxPoints, importance, past));
  *past.resumed.mutable_names() = past.own.names();
  KeepWriters(is_own, run);
  OUTFEED_RETURN_IF_ERROR(ReadKind<TensorKind>(
      blobs, run, writer, kMaxTensors, [](std::string_view) { return 0; }, past));
  return past;
}

}  // namespace outfeed::watchdog
