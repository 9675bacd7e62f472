#include "server/series/snapshot.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "formats/text/pattern.h"
#include "outfeed/v1/batch.pb.h"
#include "server/runs/import_cuts.h"
#include "server/series/fresh_streams.h"
#include "server/series/manifest.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// A point takes 9 bytes in the journal, and 48 in a vector that may be half empty.
constexpr size_t kExpansion = 10;

template <typename Kind>
class SnapshotReader {
 public:
  SnapshotReader(BlobCache& blobs, const RunView& run, const NameFilter& filter)
      : blobs_(blobs), run_(run), filter_(filter) {}

  absl::Status ReadShard(uint32_t shard, const Watermarks& after) {
    const std::string partition = ShardId{run_.id, shard}.partition();
    Watermarks& reached = snapshot_.reached[shard];
    // The batches are only copied here. The sooner this ends, the less likely that a seal comes
    // between and it must start again.
    std::vector<std::tuple<uint8_t, uint64_t, std::string>> journal;
    const auto copy_journal = [&](const Manifest& manifest) {
      journal.clear();
      std::ranges::transform(manifest.sealed, after, reached.begin(), std::ranges::max);
      // Writers that enrolled after the view was taken are no part of this snapshot.
      std::fill(reached.begin() + run_.shards.at(shard).size(), reached.end(), kMaxBatchNumber);
      const auto copy = [&](uint8_t slot, uint64_t number, std::string_view batch) {
        if (run_.WriterAt({shard, slot}) != nullptr) journal.emplace_back(slot, number, batch);
        return absl::OkStatus();
      };
      return ReadJournal(blobs_.store(), partition, reached, copy).status();
    };
    OUTFEED_ASSIGN_OR_RETURN(const Manifest manifest,
                             ReadWithJournal(blobs_.store(), partition, copy_journal));
    std::fill(reached.begin() + run_.shards.at(shard).size(), reached.end(), 0);

    if (!std::ranges::equal(manifest.sealed, after, std::less_equal())) {
      for (const Segment& segment : manifest.segments) {
        snapshot_.pins.push_back(blobs_.Pin(segment.index.commit));
      }
      for (const Segment& segment : manifest.segments) {
        OUTFEED_RETURN_IF_ERROR(AddSegment(shard, partition, segment));
      }
    }
    size_t journal_bytes = 0;
    for (const auto& [slot, number, bytes] : journal) journal_bytes += bytes.size();
    snapshot_.lease.Grow(journal_bytes * kExpansion);
    FreshStreams<Kind> fresh;
    v1::Batch batch;
    for (auto& [slot, number, bytes] : journal) {
      if (!batch.ParseFromString(std::exchange(bytes, {})))
        return Damaged("a batch of the journal");
      OUTFEED_RETURN_IF_ERROR(AddBatch<Kind>(batch, slot, number, filter_, fresh));
    }
    for (auto& [slot, by_name] : fresh) {
      for (auto& [name, part] : by_name) {
        RecordStream<Kind>& stream = StreamOf(name, run_.WriterAt({shard, slot}), part.first);
        for (const auto& record : part.records) stream.extent.Add(record);
        stream.fresh = std::move(part.records);
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Snapshot<Kind>> Finish() && {
    OUTFEED_RETURN_IF_ERROR(CutImports());
    MarkSuperseded(run_, snapshot_.series);
    SortByFirstLogged(snapshot_.series);
    return std::move(snapshot_);
  }

 private:
  // What is hidden whole is left out, since no query can ask for it.
  absl::Status CutImports() {
    OUTFEED_ASSIGN_OR_RETURN(const ImportCuts cuts,
                             ImportCuts::Read(blobs_.store(), run_, Kind::kSeriesKind));
    if (cuts.empty()) return absl::OkStatus();
    for (Series<Kind>& series : snapshot_.series) {
      for (auto& stream : series.streams) {
        stream.superseded_from = cuts.From(series.name, *stream.writer);
      }
      std::erase_if(series.streams, [](const RecordStream<Kind>& stream) {
        return stream.superseded_from.has_value() &&
               *stream.superseded_from <= stream.extent.step.low;
      });
    }
    std::erase_if(snapshot_.series, [](const Series<Kind>& one) { return one.streams.empty(); });
    return absl::OkStatus();
  }

  absl::Status AddSegment(uint32_t shard, const std::string& partition, const Segment& segment) {
    OUTFEED_ASSIGN_OR_RETURN(
        auto cursor, SegmentCursor::Open(blobs_, partition, segment, {Kind::kTag, filter_.lowest}));
    while (!cursor.done()) {
      const StreamHead& head = cursor.head();
      if (head.key.kind != Kind::kTag || (filter_.highest && head.key.name > *filter_.highest)) {
        break;
      }
      const WriterInfo* writer = run_.WriterAt({shard, head.key.slot});
      if (writer != nullptr && filter_(head.key.name)) {
        RecordStream<Kind>& stream = StreamOf(head.key.name, writer, head.first);
        stream.extent.Add(head.extent);
        stream.spines.push_back(cursor.spine());
      }
      OUTFEED_RETURN_IF_ERROR(cursor.Next());
    }
    return absl::OkStatus();
  }

  size_t IndexOf(std::string_view name) {
    // Segments mostly list the same names in the same order, which spares the hashing.
    ++last_index_;
    if (last_index_ < snapshot_.series.size() && snapshot_.series[last_index_].name == name) {
      return last_index_;
    }
    const auto [found, is_new] = series_index_.try_emplace(name, snapshot_.series.size());
    if (is_new) snapshot_.series.push_back({std::string(name)});
    return last_index_ = found->second;
  }

  RecordStream<Kind>& StreamOf(std::string_view name, const WriterInfo* writer,
                               const FirstRecord& first) {
    const size_t series = IndexOf(name);
    auto& streams = snapshot_.series[series].streams;
    // Most series have one writer, and need no entry in the index.
    if (streams.empty()) streams.push_back({.writer = writer, .first = first});
    if (streams[0].writer == writer) return streams[0];
    const auto [stream, is_new] = stream_index_.try_emplace({series, writer}, streams.size());
    if (is_new) streams.push_back({.writer = writer, .first = first});
    return streams[stream->second];
  }

  BlobCache& blobs_;
  const RunView& run_;
  const NameFilter& filter_;
  Snapshot<Kind> snapshot_;
  absl::flat_hash_map<std::string, size_t> series_index_;
  size_t last_index_ = 0;
  absl::flat_hash_map<std::pair<size_t, const WriterInfo*>, size_t> stream_index_;
};

void Lower(std::optional<int64_t>& step, std::optional<int64_t> other) {
  if (other.has_value()) step = std::min(*other, step.value_or(*other));
}

// `resumed_after[a]` is the lowest resume step of the attempts after a.
template <typename Kind>
void MarkSeries(const RunView& run, const std::vector<std::optional<int64_t>>& resumed_after,
                Series<Kind>& series) {
  if (IsSystemName(series.name)) return;
  size_t attempt = WriterInfo::kNoAttempt;
  std::optional<int64_t> begun_later;
  std::optional<int64_t> begun_since;
  for (auto stream = series.streams.rbegin(); stream != series.streams.rend(); ++stream) {
    const WriterInfo& writer = *stream->writer;
    if (writer.attempt == WriterInfo::kNoAttempt) continue;
    if (std::exchange(attempt, writer.attempt) != writer.attempt) begun_later = begun_since;
    stream->superseded_from = begun_later;
    Lower(stream->superseded_from, resumed_after[attempt]);
    const AttemptInfo& own = run.attempts[attempt];
    if (writer.kind == WriterInfo::Kind::kRank && own.supersedes && !own.resume_step.has_value()) {
      // A resume may evaluate once at step 0 before it goes on.
      const int64_t first = stream->first.step;
      Lower(begun_since, first > 0 ? first : std::max(first, own.resumed_at.value_or(first)));
    }
  }
}

}  // namespace

// Times order the names of different writers. Within one writer its batches do, whatever its clock
// did meanwhile.
template <typename Kind>
void SortByFirstLogged(std::vector<Series<Kind>>& series) {
  struct Debut {
    const WriterInfo* writer;
    FirstRecord first;
    size_t series;

    auto InWriter() const { return std::tie(writer, first.batch, first.place_in_batch, series); }
  };
  std::vector<Debut> debuts;
  for (size_t i = 0; i < series.size(); ++i) {
    for (const auto& stream : series[i].streams) debuts.push_back({stream.writer, stream.first, i});
  }
  std::ranges::sort(debuts, {}, &Debut::InWriter);
  for (size_t i = 1; i < debuts.size(); ++i) {
    if (debuts[i].writer != debuts[i - 1].writer) continue;
    debuts[i].first.time_ms = std::max(debuts[i].first.time_ms, debuts[i - 1].first.time_ms);
  }
  std::ranges::stable_sort(debuts, {}, [](const Debut& debut) { return debut.first.time_ms; });

  std::vector<Series<Kind>> sorted;
  sorted.reserve(series.size());
  std::vector<bool> placed(series.size());
  for (const Debut& debut : debuts) {
    if (!placed[debut.series]) sorted.push_back(std::move(series[debut.series]));
    placed[debut.series] = true;
  }
  for (size_t i = 0; i < series.size(); ++i) {
    if (!placed[i]) sorted.push_back(std::move(series[i]));
  }
  series = std::move(sorted);
}

NameFilter NameFilter::Only(std::vector<std::string> names) {
  if (names.empty()) return {.accept = [](std::string_view) { return false; }, .highest = ""};
  const auto [lowest, highest] = std::ranges::minmax(names);
  return {[set = absl::flat_hash_set<std::string>(names.begin(), names.end())](
              std::string_view name) { return set.contains(name); },
          lowest, highest};
}

NameFilter NameFilter::Matching(const std::string& pattern) {
  if (pattern.empty()) return {};
  const std::string prefix = pattern.substr(0, pattern.find_first_of("*?"));
  return {[compiled = Pattern(pattern)](std::string_view name) { return compiled.Matches(name); },
          prefix, prefix + '\xff'};
}

template <typename Kind>
void MarkSuperseded(const RunView& run, std::vector<Series<Kind>>& series) {
  std::vector<std::optional<int64_t>> resumed_after(run.attempts.size());
  for (size_t later = run.attempts.size(); later-- > 1;) {
    resumed_after[later - 1] = resumed_after[later];
    if (run.attempts[later].supersedes) {
      Lower(resumed_after[later - 1], run.attempts[later].resume_step);
    }
  }
  for (Series<Kind>& one : series) {
    std::ranges::stable_sort(one.streams, {}, &RecordStream<Kind>::writer);
    MarkSeries(run, resumed_after, one);
  }
}

template <typename Kind>
static absl::StatusOr<Snapshot<Kind>> ReadShards(BlobCache& blobs, const RunView& run,
                                                 const NameFilter& filter, const Positions* after) {
  SnapshotReader<Kind> reader(blobs, run, filter);
  for (const auto& [shard, slots] : run.shards) {
    if (std::ranges::all_of(slots, [](size_t index) { return index == RunView::kElsewhere; })) {
      continue;
    }
    const bool known = after != nullptr && after->contains(shard);
    OUTFEED_RETURN_IF_ERROR(reader.ReadShard(shard, known ? after->at(shard) : Watermarks()));
  }
  return std::move(reader).Finish();
}

template void MarkSuperseded(const RunView&, std::vector<Series<ScalarKind>>&);
template void SortByFirstLogged(std::vector<Series<ScalarKind>>&);

constinit const PerKind<SnapshotFunction> kSnapshotFunctions =
    std::apply([]<typename... Kind>(Kind...) { return std::tuple(&ReadShards<Kind>...); }, Kinds());

}  // namespace outfeed
