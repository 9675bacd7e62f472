// Following a run. The cursor is each writer's batch number, so the server keeps nothing for a
// reader, and no reader can hold ingest up.

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "formats/text/pattern.h"
#include "server/query/latest_points.h"
#include "server/query/point_columns.h"
#include "server/query/positions.h"
#include "server/query/queries.h"
#include "server/runs/run_status.h"

namespace outfeed {
namespace {

constexpr uint32_t kMaxLast = 10'000;
constexpr int kMaxPatterns = 1000;
constexpr size_t kMaxLastPoints = 1'000'000;
// A reply ends with the batch that takes it past this many.
constexpr size_t kReplyPoints = 100'000;

struct Found {
  const WriterInfo* writer = nullptr;
  // An index into the snapshot's series.
  size_t series = 0;
  Point point;
};

absl::StatusOr<NameFilter> FilterOf(const v1::TailRequest& request) {
  if (request.last() > kMaxLast || request.name_patterns_size() > kMaxPatterns) {
    return absl::InvalidArgumentError(absl::StrCat("the request is past the limit of ", kMaxLast,
                                                   " for `last` or ", kMaxPatterns, " names"));
  }
  for (const std::string& pattern : request.name_patterns()) {
    OUTFEED_RETURN_IF_ERROR(CheckPattern(pattern));
  }
  const std::vector<Pattern> patterns(request.name_patterns().begin(),
                                      request.name_patterns().end());
  return NameFilter{[patterns](std::string_view name) {
    return patterns.empty() ? !IsSystemName(name) : MatchesAny(patterns, name);
  }};
}

absl::Status FindLatest(const Scope& scope, const Snapshot<ScalarKind>& snapshot, uint32_t last,
                        std::vector<Found>& found) {
  for (size_t series = 0; series < snapshot.series.size(); ++series) {
    for (const auto& [rank, streams] : GroupByRank(snapshot.series[series])) {
      const size_t begin = found.size();
      OUTFEED_RETURN_IF_ERROR(
          VisitLatest(scope, streams, last, [&](const WriterInfo& writer, const Point& point) {
            found.push_back({&writer, series, point});
          }));
      std::reverse(found.begin() + begin, found.end());
      if (found.size() > kMaxLastPoints) {
        return absl::InvalidArgumentError(
            absl::StrCat("that is past the limit of ", kMaxLastPoints,
                         " points; ask for fewer names, or lower `last`"));
      }
    }
  }
  return absl::OkStatus();
}

using StreamsOfWriter = std::vector<std::pair<size_t, const RecordStream<ScalarKind>*>>;

// Finds a writer's next whole batches, enough of them for `room` points, and lowers `through` to
// the last of those.
absl::StatusOr<std::vector<Found>> FindNextBatches(const Scope& scope,
                                                   const StreamsOfWriter& streams, size_t room,
                                                   uint64_t& through) {
  std::vector<Found> found;
  size_t trim_at = 2 * room;
  const auto trim = [&] {
    if (found.size() <= room) return;
    std::vector<int64_t> batches(found.size());
    std::ranges::transform(found, batches.begin(), [](const Found& f) { return f.point.batch; });
    std::ranges::nth_element(batches, batches.begin() + room - 1);
    through = batches[room - 1];
    std::erase_if(found, [&](const Found& f) { return std::cmp_greater(f.point.batch, through); });
    trim_at = 2 * found.size();
  };
  for (const auto& [series, stream] : streams) {
    Box window = scope.WindowOf(*stream);
    window.batch.high = through;
    OUTFEED_RETURN_IF_ERROR(scope.Reader(*stream).Walk(
        window, [](const Piece&) { return false; },
        [&](const Point& point) {
          found.push_back({stream->writer, series, point});
          if (found.size() >= trim_at) trim();
          window.batch.high = through;
        }));
  }
  trim();
  return found;
}

// Lowers `snapshot.reached` to what was found. Returns whether that left anything out.
absl::StatusOr<bool> FindSince(const Scope& scope, Positions& after, Snapshot<ScalarKind>& snapshot,
                               std::vector<Found>& found) {
  std::map<const WriterInfo*, StreamsOfWriter> writers;
  for (size_t series = 0; series < snapshot.series.size(); ++series) {
    for (const auto& stream : snapshot.series[series].streams) {
      if (scope.WindowOf(stream).Intersects(stream.extent)) {
        writers[stream.writer].emplace_back(series, &stream);
      }
    }
  }
  bool more = false;
  for (const auto& [writer, streams] : writers) {
    uint64_t& through = snapshot.reached[writer->slot.shard][writer->slot.index];
    const uint64_t available = through;
    if (found.size() < kReplyPoints) {
      // An equal share each, so that a busy writer cannot keep the others' points waiting.
      const size_t room = kReplyPoints / writers.size() + 1;
      OUTFEED_ASSIGN_OR_RETURN(const auto next, FindNextBatches(scope, streams, room, through));
      found.insert(found.end(), next.begin(), next.end());
    } else {
      through = after[writer->slot.shard][writer->slot.index];
    }
    more |= through < available;
  }
  return more;
}

}  // namespace

absl::Status Tail(const QueryParts& parts, const Call& call, const v1::TailRequest& request,
                  v1::TailResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const NameFilter filter, FilterOf(request));
  OUTFEED_ASSIGN_OR_RETURN(Scope scope, Scope::Open(parts, call, request.run()));
  const RunView& run = scope.run();
  // The view is older than the points, so a run reported as ended has no more to come.
  const RunStatus status = StatusOf(run, parts.catalog.Now());
  response.set_running(!status.attempts.empty() &&
                       std::ranges::any_of(status.attempts.back().ranks(), [](const auto& rank) {
                         return rank.state() == v1::RUN_STATE_RUNNING;
                       }));

  std::optional<Positions> after = Positions();
  if (!request.cursor().empty()) after = DecodePositions(run, request.cursor());
  if (!after.has_value()) {
    return absl::InvalidArgumentError(
        "the cursor is not one that a reply for this run gave; was the run deleted and made anew?");
  }
  OUTFEED_ASSIGN_OR_RETURN(auto snapshot,
                           ReadSnapshot<ScalarKind>(parts.blobs, run, filter, &*after));
  std::vector<Found> found;
  if (request.cursor().empty() && !request.from_start()) {
    OUTFEED_RETURN_IF_ERROR(FindLatest(scope, snapshot, request.last(), found));
  } else {
    scope.TakeOnlyAfter(*after);
    scope.TakeSupersededToo();
    OUTFEED_ASSIGN_OR_RETURN(const bool more, FindSince(scope, *after, snapshot, found));
    response.set_more(more);
  }
  // A shard that only other runs of the name have written to was not read.
  snapshot.reached.merge(*after);
  response.set_cursor(EncodePositions(run, snapshot.reached));

  std::ranges::stable_sort(found, {}, [](const Found& f) {
    return std::tie(f.writer, f.point.batch, f.point.time_ms, f.point.step);
  });
  ListAttempts(run, *response.mutable_points());
  std::vector<int> name_indexes(snapshot.series.size(), -1);
  for (const auto& [writer, series, point] : found) {
    if (name_indexes[series] < 0) {
      name_indexes[series] = response.names_size();
      response.add_names(snapshot.series[series].name);
    }
    response.add_name_indexes(name_indexes[series]);
    Append(*writer, point, *response.mutable_points());
  }
  return absl::OkStatus();
}

}  // namespace outfeed
