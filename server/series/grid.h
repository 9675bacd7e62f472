#ifndef OUTFEED_SERVER_SERIES_GRID_H_
#define OUTFEED_SERVER_SERIES_GRID_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/series/kinds/extent.h"

namespace outfeed {

// Maps steps to unsigned numbers in the same order, on which grids are laid.
inline uint64_t GridPosition(int64_t step) { return static_cast<uint64_t>(step) ^ (1ULL << 63); }

// Some records, summarised.
template <typename Stats>
struct Cell {
  Extent extent;
  Stats stats;

  template <typename Record>
  void AddRecord(const Record& record) {
    extent.Add(record);
    stats.Add(record);
  }
  void Add(const Cell& other) {
    extent.Add(other.extent);
    stats.Add(other.stats);
  }
};

// Records summarised in cells of 2^shift steps. The cells of all grids share their edges, and so do
// a chart's buckets: no cell of a fine enough grid straddles two, and the chart is exact without
// reading a point.
template <typename Stats>
class Grid {
 public:
  static constexpr size_t kMaxCells = 32;

  // The finest grid that spans `steps` in at most `cells`, with at least `min_shift`.
  Grid(const Interval& steps, size_t cells, int min_shift) : shift_(min_shift) {
    cells = std::clamp<size_t>(cells, 2, kMaxCells);
    while (Index(steps.high) - Index(steps.low) >= cells) ++shift_;
    first_ = Index(steps.low);
    cells_.resize(Index(steps.high) - first_ + 1);
  }

  // Null for a step outside the grid.
  Cell<Stats>* At(int64_t step) {
    const uint64_t index = Index(step) - first_;
    return index < cells_.size() ? &cells_[index] : nullptr;
  }

  std::string Encode() const {
    std::string out(1, static_cast<char>(shift_));
    Box previous = kOrigin;
    for (const Cell<Stats>& cell : cells_) {
      if (cell.extent.count == 0) continue;
      cell.extent.Encode(previous, out);
      cell.stats.Encode(out);
      previous = cell.extent;
    }
    return out;
  }

  static int ShiftOf(std::string_view encoded) { return encoded.empty() ? 0 : encoded[0] & 63; }

  // The cells that hold records.
  static absl::StatusOr<std::vector<Cell<Stats>>> Decode(std::string_view encoded) {
    ByteReader in(encoded);
    in.Bytes(1);
    std::vector<Cell<Stats>> cells;
    cells.reserve(kMaxCells);
    while (!in.done()) {
      const Extent extent = Extent::Decode(cells.empty() ? kOrigin : cells.back().extent, in);
      cells.push_back({extent, Stats::Decode(in)});
    }
    if (!in.ok()) return Damaged("the summary of a chunk");
    return cells;
  }

 private:
  uint64_t Index(int64_t step) const { return GridPosition(step) >> shift_; }

  int shift_;
  uint64_t first_ = 0;
  std::vector<Cell<Stats>> cells_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_GRID_H_
