// A stream is what one writer logged under one name, in logging order. Its sealed part is a list of
// pieces, its spine: first trees of chunks, tallest first, then at most one loose piece.

#ifndef OUTFEED_SERVER_SERIES_PIECE_H_
#define OUTFEED_SERVER_SERIES_PIECE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/series/blobs.h"
#include "server/series/kinds/extent.h"

namespace outfeed {

// Consecutive records of a stream, with their summaries.
struct Piece {
  enum class Form : uint8_t {
    // Too few for a chunk so far: they are in `loose`, and move on with the spine.
    kLoose,
    // The blob holds the records. It is written once and never moves.
    kChunk,
    // The blob holds a list of pieces. It too never moves.
    kNode,
  };

  Form form = Form::kLoose;
  // Pieces of one level are folded together into a node of the next.
  uint8_t level = 0;
  Extent extent;
  // The kind's TotalStats, and a Grid of its CellStats, both encoded.
  std::string total;
  std::string grid;
  BlobId blob;
  std::string loose;

  template <typename Kind>
  absl::StatusOr<typename Kind::TotalStats> Total() const {
    ByteReader in(total);
    auto stats = Kind::TotalStats::Decode(in);
    if (!in.ok()) return Damaged("the summary of a chunk");
    return stats;
  }
};

std::string EncodePieces(std::span<const Piece> pieces);

// Appends to `pieces`.
absl::Status DecodePieces(std::string_view bytes, std::vector<Piece>& pieces);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_PIECE_H_
