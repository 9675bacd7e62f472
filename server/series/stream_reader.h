#ifndef OUTFEED_SERVER_SERIES_STREAM_READER_H_
#define OUTFEED_SERVER_SERIES_STREAM_READER_H_

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/base/call.h"
#include "server/series/blobs.h"
#include "server/series/grid.h"
#include "server/series/kinds/scalar_kind.h"
#include "server/series/piece.h"
#include "server/series/snapshot.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {

// Reads the pieces and records of one stream of a snapshot, until `call` is cancelled.
template <typename Kind>
class StreamReader {
 public:
  using Record = Kind::Record;

  StreamReader(BlobCache& blobs, const Call& call, const RunView& run,
               const RecordStream<Kind>& stream, Detail detail = Detail::kAll)
      : blobs_(blobs),
        call_(call),
        partition_(ShardId{run.id, stream.writer->slot.shard}.partition()),
        stream_(stream),
        detail_(detail) {}

  const RecordStream<Kind>& stream() const { return stream_; }

  // All that comes before the fresh records.
  absl::StatusOr<std::vector<Piece>> Spine() const {
    OUTFEED_RETURN_IF_ERROR(call_.CheckLive());
    std::vector<Piece> pieces;
    for (const SpineLocation& location : stream_.spines) {
      OUTFEED_ASSIGN_OR_RETURN(const std::string bytes, ReadSpine(blobs_, partition_, location));
      OUTFEED_RETURN_IF_ERROR(DecodePieces(bytes, pieces));
    }
    return pieces;
  }

  absl::StatusOr<std::vector<Piece>> Children(const Piece& node) const {
    OUTFEED_ASSIGN_OR_RETURN(const auto bytes, blobs_.Get(partition_, kChunkTag, node.blob));
    std::vector<Piece> children;
    OUTFEED_RETURN_IF_ERROR(DecodePieces(*bytes, children));
    return children;
  }

  // Of a piece that is not a node.
  absl::StatusOr<std::vector<Record>> Records(const Piece& piece) const {
    OUTFEED_RETURN_IF_ERROR(call_.CheckLive());
    if (piece.form == Piece::Form::kLoose) return Kind::DecodeChunk(piece.loose, detail_);
    OUTFEED_ASSIGN_OR_RETURN(const auto bytes,
                             blobs_.GetUncached(partition_, kChunkTag, piece.blob));
    return Kind::DecodeChunk(bytes, detail_);
  }

  // Goes through the records in `window` in logging order. `take` is offered each piece that may
  // hold some, and returns true if its summaries were enough; otherwise the piece is opened, down
  // to `each`, a void(const Record&). The window may shrink meanwhile.
  template <typename Each>
  absl::Status Walk(const Box& window, absl::FunctionRef<absl::StatusOr<bool>(const Piece&)> take,
                    Each each) const {
    if (!window.Intersects(stream_.extent)) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const std::vector<Piece> spine, Spine());
    OUTFEED_RETURN_IF_ERROR(WalkPieces(spine, window, take, each));
    WalkRecords(stream_.fresh, window, each);
    return absl::OkStatus();
  }

  // Of the records in `window`.
  absl::StatusOr<Extent> ExtentIn(const Box& window) const {
    if (window.Contains(stream_.extent)) return stream_.extent;
    Extent extent;
    const auto take = [&](const Piece& piece) {
      const bool inside = window.Contains(piece.extent);
      if (inside) extent.Add(piece.extent);
      return inside;
    };
    OUTFEED_RETURN_IF_ERROR(Walk(window, take, [&](const Stamp& record) { extent.Add(record); }));
    return extent;
  }

  // Adds the records in `window` to `total`.
  absl::Status AddTotal(const Box& window, Cell<typename Kind::TotalStats>& total) const {
    const auto take = [&](const Piece& piece) -> absl::StatusOr<bool> {
      if (!window.Contains(piece.extent)) return false;
      OUTFEED_ASSIGN_OR_RETURN(auto stats, piece.Total<Kind>());
      total.Add({piece.extent, std::move(stats)});
      return true;
    };
    return Walk(window, take, [&](const Record& record) { total.AddRecord(record); });
  }

 private:
  template <typename Each>
  absl::Status WalkPieces(std::span<const Piece> pieces, const Box& window,
                          absl::FunctionRef<absl::StatusOr<bool>(const Piece&)> take,
                          Each& each) const {
    for (const Piece& piece : pieces) {
      if (!window.Intersects(piece.extent)) continue;
      OUTFEED_ASSIGN_OR_RETURN(const bool taken, take(piece));
      if (taken) continue;
      if (piece.form == Piece::Form::kNode) {
        OUTFEED_ASSIGN_OR_RETURN(const std::vector<Piece> children, Children(piece));
        OUTFEED_RETURN_IF_ERROR(WalkPieces(children, window, take, each));
      } else {
        OUTFEED_ASSIGN_OR_RETURN(const std::vector<Record> records, Records(piece));
        WalkRecords(records, window, each);
      }
    }
    return absl::OkStatus();
  }

  template <typename Each>
  static void WalkRecords(std::span<const Record> records, const Box& window, Each& each) {
    for (const Record& record : records) {
      if (window.Contains(record)) each(record);
    }
  }

  BlobCache& blobs_;
  const Call& call_;
  const std::string partition_;
  const RecordStream<Kind>& stream_;
  const Detail detail_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_STREAM_READER_H_
