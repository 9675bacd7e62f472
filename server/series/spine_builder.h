#ifndef OUTFEED_SERVER_SERIES_SPINE_BUILDER_H_
#define OUTFEED_SERVER_SERIES_SPINE_BUILDER_H_

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/series/blobs.h"
#include "server/series/grid.h"
#include "server/series/kinds/scalar_kind.h"
#include "server/series/piece.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {

struct TreeShape {
  // Records stay loose until there are a quarter of this many.
  size_t max_chunk_records = 0;
  size_t fanout = 8;
};

// Makes a stream's spine from its records or from earlier spines, given in logging order. The spine
// has fewer than `fanout` pieces of each level, so its size grows only with the logarithm of the
// stream's length.
template <typename Kind>
class SpineBuilder {
 public:
  using Record = Kind::Record;

  SpineBuilder(TreeShape shape, BlobWriter& blobs) : shape_(shape), blobs_(blobs) {}

  void Add(std::vector<Record> records) {
    if (pending_.empty()) {
      pending_ = std::move(records);
    } else {
      std::ranges::move(records, std::back_inserter(pending_));
    }
  }

  absl::Status Add(Piece piece) {
    if (piece.form == Piece::Form::kLoose) {
      OUTFEED_ASSIGN_OR_RETURN(auto records, Kind::DecodeChunk(piece.loose, Detail::kAll));
      Add(std::move(records));
      return absl::OkStatus();
    }
    OUTFEED_RETURN_IF_ERROR(WritePending());
    return Push(std::move(piece));
  }

  absl::StatusOr<std::vector<Piece>> Finish() && {
    if (pending_.size() >= shape_.max_chunk_records / 4) OUTFEED_RETURN_IF_ERROR(WritePending());
    if (!pending_.empty()) spine_.push_back(Loose(pending_));
    return std::move(spine_);
  }

 private:
  using KindGrid = Grid<typename Kind::CellStats>;

  static Piece Loose(std::span<const Record> records) {
    Piece piece{.loose = Kind::EncodeChunk(records)};
    typename Kind::TotalStats total;
    for (const Record& record : records) {
      piece.extent.Add(record);
      total.Add(record);
    }
    total.Encode(piece.total);
    KindGrid grid(piece.extent.step, records.size() / Kind::kRecordsPerCell + 1, 0);
    for (const Record& record : records) grid.At(record.step)->AddRecord(record);
    piece.grid = grid.Encode();
    return piece;
  }

  // In chunks of equal size, so that no small remainder is left.
  absl::Status WritePending() {
    std::span<const Record> rest = pending_;
    while (!rest.empty()) {
      const size_t chunks = (rest.size() - 1) / shape_.max_chunk_records + 1;
      Piece piece = Loose(rest.first(rest.size() / chunks));
      rest = rest.subspan(piece.extent.count);
      piece.form = Piece::Form::kChunk;
      OUTFEED_ASSIGN_OR_RETURN(piece.blob, blobs_.Add(kChunkTag, std::exchange(piece.loose, {})));
      OUTFEED_RETURN_IF_ERROR(Push(std::move(piece)));
    }
    pending_.clear();
    return absl::OkStatus();
  }

  absl::Status Push(Piece piece) {
    while (!spine_.empty() && spine_.back().level < piece.level) {
      OUTFEED_RETURN_IF_ERROR(FoldLastLevel());
    }
    spine_.push_back(std::move(piece));
    return LastLevel().size() >= shape_.fanout ? FoldLastLevel() : absl::OkStatus();
  }

  std::span<Piece> LastLevel() {
    size_t first = spine_.size() - 1;
    while (first > 0 && spine_[first - 1].level == spine_.back().level) --first;
    return std::span(spine_).subspan(first);
  }

  absl::Status FoldLastLevel() {
    const std::span<Piece> children = LastLevel();
    OUTFEED_ASSIGN_OR_RETURN(
        Piece folded, children.size() == 1 ? absl::StatusOr<Piece>(children[0]) : Node(children));
    folded.level = children[0].level + 1;
    spine_.resize(spine_.size() - children.size());
    return Push(std::move(folded));
  }

  absl::StatusOr<Piece> Node(std::span<const Piece> children) {
    Piece node{.form = Piece::Form::kNode};
    typename Kind::TotalStats total;
    int shift = 0;
    for (const Piece& child : children) {
      node.extent.Add(child.extent);
      OUTFEED_ASSIGN_OR_RETURN(const auto child_total, child.Total<Kind>());
      total.Add(child_total);
      shift = std::max(shift, KindGrid::ShiftOf(child.grid));
    }
    total.Encode(node.total);
    KindGrid grid(node.extent.step, KindGrid::kMaxCells, shift);
    for (const Piece& child : children) {
      OUTFEED_ASSIGN_OR_RETURN(const auto cells, KindGrid::Decode(child.grid));
      for (const auto& cell : cells) {
        auto* target = grid.At(cell.extent.step.low);
        if (target == nullptr) return Damaged("the summary of a chunk");
        target->Add(cell);
      }
    }
    node.grid = grid.Encode();
    OUTFEED_ASSIGN_OR_RETURN(node.blob, blobs_.Add(kChunkTag, EncodePieces(children)));
    return node;
  }

  const TreeShape shape_;
  BlobWriter& blobs_;
  std::vector<Piece> spine_;
  std::vector<Record> pending_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_SPINE_BUILDER_H_
