#include "server/query/latest_points.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <queue>
#include <tuple>
#include <utility>

namespace outfeed {
namespace {

// Goes backwards through the chosen points of a stream.
class BackwardCursor {
 public:
  BackwardCursor(const Scope& scope, const RecordStream<ScalarKind>& stream)
      : reader_(scope.Reader(stream)), window_(scope.WindowOf(stream)) {
    if (window_.Intersects(stream.extent)) rest_ = stream.fresh;
  }

  const WriterInfo& writer() const { return *reader_.stream().writer; }
  const Point& point() const { return *point_; }

  // False at the start of the stream.
  absl::StatusOr<bool> Retreat() {
    while (true) {
      while (!rest_.empty()) {
        point_ = &rest_.back();
        rest_ = rest_.first(rest_.size() - 1);
        if (window_.Contains(*point_)) return true;
      }
      if (!std::exchange(spine_read_, true) && window_.Intersects(reader_.stream().extent)) {
        OUTFEED_ASSIGN_OR_RETURN(earlier_, reader_.Spine());
      }
      if (earlier_.empty()) return false;
      const Piece piece = std::move(earlier_.back());
      earlier_.pop_back();
      if (!window_.Intersects(piece.extent)) continue;
      if (piece.form == Piece::Form::kNode) {
        OUTFEED_ASSIGN_OR_RETURN(std::vector<Piece> children, reader_.Children(piece));
        std::ranges::move(children, std::back_inserter(earlier_));
      } else {
        OUTFEED_ASSIGN_OR_RETURN(chunk_, reader_.Records(piece));
        rest_ = chunk_;
      }
    }
  }

 private:
  const StreamReader<ScalarKind> reader_;
  const Box window_;
  bool spine_read_ = false;
  std::vector<Piece> earlier_;
  std::vector<Point> chunk_;
  std::span<const Point> rest_;
  const Point* point_ = nullptr;
};

struct LoggedEarlier {
  bool operator()(const BackwardCursor* a, const BackwardCursor* b) const {
    return std::tuple(a->writer().attempt, a->point().time_ms, &a->writer()) <
           std::tuple(b->writer().attempt, b->point().time_ms, &b->writer());
  }
};

}  // namespace

StreamsByRank GroupByRank(const Series<ScalarKind>& series) {
  StreamsByRank ranks;
  for (const auto& stream : series.streams) ranks[stream.writer->rank].push_back(&stream);
  return ranks;
}

absl::Status VisitLatest(const Scope& scope,
                         std::span<const RecordStream<ScalarKind>* const> streams, uint64_t count,
                         absl::FunctionRef<void(const WriterInfo&, const Point&)> visit) {
  if (count == 0) return absl::OkStatus();
  using Queue = std::priority_queue<BackwardCursor*, std::vector<BackwardCursor*>, LoggedEarlier>;
  Queue attempts;
  Queue side_jobs;
  const auto retreat = [&](BackwardCursor& cursor) -> absl::Status {
    OUTFEED_ASSIGN_OR_RETURN(const bool found, cursor.Retreat());
    const bool side_job = cursor.writer().attempt == WriterInfo::kNoAttempt;
    if (found) (side_job ? side_jobs : attempts).push(&cursor);
    return absl::OkStatus();
  };
  std::deque<BackwardCursor> cursors;
  for (const auto* stream : streams) {
    OUTFEED_RETURN_IF_ERROR(retreat(cursors.emplace_back(scope, *stream)));
  }
  while (!attempts.empty() || !side_jobs.empty()) {
    const bool side_job_is_later =
        attempts.empty() ||
        (!side_jobs.empty() && side_jobs.top()->point().time_ms >= attempts.top()->point().time_ms);
    Queue& queue = side_job_is_later ? side_jobs : attempts;
    BackwardCursor& latest = *queue.top();
    queue.pop();
    visit(latest.writer(), latest.point());
    if (--count == 0) break;
    OUTFEED_RETURN_IF_ERROR(retreat(latest));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<double>> LatestValue(const Scope& scope, const StreamsByRank& ranks) {
  Cell<ScalarStats> furthest;
  const auto add = [&](const WriterInfo&, Point point) {
    if (point.step < furthest.extent.step.high) return;
    if (point.step > furthest.extent.step.high) furthest = {};
    point.count = std::max<uint64_t>(point.count, 1);  // A point without weight still has a value.
    furthest.AddRecord(point);
  };
  for (const auto& [rank, streams] : ranks) {
    OUTFEED_RETURN_IF_ERROR(VisitLatest(scope, streams, 1, add));
  }
  if (furthest.extent.count == 0) return std::nullopt;
  return furthest.stats.Mean();
}

}  // namespace outfeed
