// A page of a series in step order, in memory that does not grow with the series.

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/query/point_columns.h"
#include "server/query/queries.h"
#include "server/query/scalars.h"
#include "server/series/kinds/tensor_kind.h"

namespace outfeed {
namespace {

constexpr uint32_t kMaxPageSize = 100'000;
constexpr uint32_t kMaxTensorPageSize = 500;

// Where a point stands in the history. Writers are ordered as their addresses in the RunView are.
struct Place {
  int64_t step = 0;
  const WriterInfo* writer = nullptr;
  uint64_t index_in_stream = 0;

  auto operator<=>(const Place&) const = default;
};

std::string EncodeToken(const Place& place) {
  std::string bytes;
  PutSigned(place.step, bytes);
  PutVarint(place.writer->slot.shard, bytes);
  PutFixed(place.writer->slot.index, bytes);
  PutVarint(place.index_in_stream, bytes);
  return absl::WebSafeBase64Escape(bytes);
}

absl::StatusOr<std::optional<Place>> DecodeToken(const RunView& run, const std::string& token) {
  if (token.empty()) return std::nullopt;
  std::string bytes;
  if (absl::WebSafeBase64Unescape(token, &bytes)) {
    ByteReader in(bytes);
    const Place place = {in.Signed(),
                         run.WriterAt({static_cast<uint32_t>(in.Varint()), in.Fixed<uint8_t>()}),
                         in.Varint()};
    if (in.ok() && in.done() && place.writer != nullptr) return place;
  }
  return absl::InvalidArgumentError("the page token is not one that a reply for this run gave");
}

// Finds the first `wanted` points after a place, opening pieces in order of their lowest possible
// place until none can hold an earlier point.
template <typename Kind>
class PageSearch {
 public:
  using Record = Kind::Record;
  using Hit = std::pair<Place, Record>;

  PageSearch(const Scope& scope, std::optional<Place> after, size_t wanted)
      : scope_(scope), after_(after), wanted_(wanted) {}

  absl::StatusOr<std::vector<Hit>> Run(const Series<Kind>& series) && {
    for (const RecordStream<Kind>& stream : series.streams) {
      if (!scope_.WindowOf(stream).Intersects(stream.extent)) continue;
      OUTFEED_ASSIGN_OR_RETURN(std::vector<Piece> spine, scope_.Reader(stream).Spine());
      Offer(stream, std::move(spine), 0);
      Collect(stream, stream.fresh, stream.extent.count - stream.fresh.size());
    }
    while (!unopened_.empty() && (!bound_.has_value() || unopened_.front().lowest < *bound_)) {
      std::ranges::pop_heap(unopened_, std::greater(), &Unopened::lowest);
      const Unopened next = std::move(unopened_.back());
      unopened_.pop_back();
      const auto reader = scope_.Reader(*next.stream);
      if (next.piece.form == Piece::Form::kNode) {
        OUTFEED_ASSIGN_OR_RETURN(std::vector<Piece> children, reader.Children(next.piece));
        Offer(*next.stream, std::move(children), next.lowest.index_in_stream);
      } else {
        OUTFEED_ASSIGN_OR_RETURN(const std::vector<Record> points, reader.Records(next.piece));
        Collect(*next.stream, points, next.lowest.index_in_stream);
      }
    }
    Trim();
    return std::move(hits_);
  }

 private:
  struct Unopened {
    Place lowest;
    const RecordStream<Kind>* stream;
    Piece piece;
  };

  void Offer(const RecordStream<Kind>& stream, std::vector<Piece> pieces, uint64_t index) {
    const Box window = scope_.WindowOf(stream);
    for (Piece& piece : pieces) {
      const Place lowest = {piece.extent.step.low, stream.writer, index};
      index += piece.extent.count;
      const Place highest = {piece.extent.step.high, stream.writer, index - 1};
      if (!window.Intersects(piece.extent) || highest <= after_) continue;
      unopened_.push_back({lowest, &stream, std::move(piece)});
      std::ranges::push_heap(unopened_, std::greater(), &Unopened::lowest);
    }
  }

  void Collect(const RecordStream<Kind>& stream, std::span<const Record> points, uint64_t index) {
    const Box window = scope_.WindowOf(stream);
    for (const Record& point : points) {
      const Place place = {point.step, stream.writer, index++};
      if (window.Contains(point) && place > after_ && (!bound_.has_value() || place < *bound_)) {
        hits_.emplace_back(place, point);
      }
    }
    if (hits_.size() >= (bound_.has_value() ? 2 * wanted_ : wanted_)) Trim();
  }

  void Trim() {
    if (!std::ranges::is_sorted(hits_, {}, &Hit::first)) std::ranges::sort(hits_, {}, &Hit::first);
    if (hits_.size() < wanted_) return;
    hits_.resize(wanted_);
    bound_ = hits_.back().first;
  }

  const Scope& scope_;
  const std::optional<Place> after_;
  const size_t wanted_;
  // A heap.
  std::vector<Unopened> unopened_;
  std::vector<Hit> hits_;
  // Enough points have been found up to here.
  std::optional<Place> bound_;
};

// The page that `request` asks for. Sets the next one's token in `response`.
template <typename Kind, typename Request, typename Response>
absl::StatusOr<std::vector<typename PageSearch<Kind>::Hit>> FindPage(const Scope& scope,
                                                                     const Series<Kind>& series,
                                                                     uint32_t max_size,
                                                                     const Request& request,
                                                                     Response& response) {
  OUTFEED_ASSIGN_OR_RETURN(const auto after, DecodeToken(scope.run(), request.page_token()));
  const size_t size = request.page_size() == 0 ? max_size : std::min(request.page_size(), max_size);
  OUTFEED_ASSIGN_OR_RETURN(auto hits, PageSearch<Kind>(scope, after, size + 1).Run(series));
  if (hits.size() > size) {
    hits.pop_back();
    response.set_next_page_token(EncodeToken(hits.back().first));
  }
  return hits;
}

absl::Status NoSuchSeries(std::string_view run, std::string_view kind, std::string_view name) {
  return absl::NotFoundError(absl::StrCat("the run ", Quoted(run), " has no ", kind, " series ",
                                          Quoted(name), "; `outfeed series` lists its series"));
}

}  // namespace

absl::Status GetHistory(const QueryParts& parts, const Call& call,
                        const v1::GetHistoryRequest& request, v1::GetHistoryResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope,
                           Scope::Open(parts, call, request.run(), request.selection()));
  OUTFEED_ASSIGN_OR_RETURN(const Scalars scalars,
                           ReadScalars(scope, NameFilter::Only({request.name()})));
  if (scalars.series.empty()) return NoSuchSeries(request.run(), "scalar", request.name());
  OUTFEED_ASSIGN_OR_RETURN(const auto hits,
                           FindPage(scope, scalars.series[0], kMaxPageSize, request, response));
  v1::Points& points = *response.mutable_points();
  ListAttempts(scope.run(), points);
  for (const auto& [place, point] : hits) Append(*place.writer, point, points);
  response.set_pending_evaluations(scalars.pending_evaluations);
  return absl::OkStatus();
}

absl::Status GetTensorHistory(const QueryParts& parts, const Call& call,
                              const v1::GetTensorHistoryRequest& request,
                              v1::GetTensorHistoryResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope,
                           Scope::Open(parts, call, request.run(), request.selection()));
  OUTFEED_ASSIGN_OR_RETURN(
      const auto tensors,
      ReadSnapshot<TensorKind>(parts.blobs, scope.run(), NameFilter::Only({request.name()})));
  if (tensors.series.empty()) return NoSuchSeries(request.run(), "tensor", request.name());
  OUTFEED_ASSIGN_OR_RETURN(
      const auto hits, FindPage(scope, tensors.series[0], kMaxTensorPageSize, request, response));
  for (const auto& [place, entry] : hits) {
    v1::StoredTensorRecord& stored = *response.add_records();
    TensorKind::ToMessage(entry, *stored.mutable_record());
    stored.set_rank(place.writer->rank);
    stored.set_attempt_id(scope.run().AttemptIdOf(*place.writer));
  }
  return absl::OkStatus();
}

}  // namespace outfeed
