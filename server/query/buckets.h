#ifndef OUTFEED_SERVER_QUERY_BUCKETS_H_
#define OUTFEED_SERVER_QUERY_BUCKETS_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "server/query/scope.h"
#include "server/series/grid.h"

namespace outfeed {

// Buckets of steps whose edges lie on the grids that summaries are kept in.
class Buckets {
 public:
  // The narrowest of the widths 1, 2, 3, 4, 6, 8, 12... that covers `steps` in at most `most`.
  Buckets(const Interval& steps, uint32_t most) {
    const uint64_t low = GridPosition(steps.low);
    const uint64_t high = GridPosition(steps.high);
    for (int bit = 0; bit < 64; ++bit) {
      const uint64_t power = uint64_t{1} << bit;
      for (const uint64_t width : {power, power + power / 2}) {
        const int shift = std::countr_zero(width);
        const uint64_t origin = low >> shift << shift;
        if ((high - origin) / width >= most) continue;
        *this = Buckets(origin, width, (high - origin) / width + 1);
        return;
      }
    }
  }

  size_t size() const { return size_; }
  size_t IndexOf(int64_t step) const {
    return size_ == 1 ? 0 : (GridPosition(step) - origin_) / width_;
  }
  bool InOne(const Interval& steps) const { return IndexOf(steps.low) == IndexOf(steps.high); }
  // No cell of a grid with at most this shift straddles an edge.
  int shift() const { return std::countr_zero(width_); }

 private:
  Buckets(uint64_t origin, uint64_t width, size_t size)
      : origin_(origin), width_(width), size_(size) {}

  uint64_t origin_ = 0;
  uint64_t width_ = 1;
  size_t size_ = 1;
};

// Adds the chosen records of a stream, which `buckets` must cover, to `cells`: from summaries
// wherever those lie within one bucket, so the cost follows the buckets and not the records.
// `Stats` is the kind's CellStats or its TotalStats.
template <typename Kind, typename Stats>
absl::Status FillBuckets(const Scope& scope, const RecordStream<Kind>& stream,
                         const Buckets& buckets, std::vector<Cell<Stats>>& cells) {
  constexpr bool kFromGrids = std::is_same_v<Stats, typename Kind::CellStats>;
  const Box window = scope.WindowOf(stream);
  const auto fits = [&](const Extent& e) { return window.Contains(e) && buckets.InOne(e.step); };
  const auto add = [&](const Cell<Stats>& cell) -> absl::Status {
    const size_t index = buckets.IndexOf(cell.extent.step.low);
    if (index >= cells.size()) return Damaged("the summary of a chunk");
    cells[index].Add(cell);
    return absl::OkStatus();
  };
  const auto take = [&](const Piece& piece) -> absl::StatusOr<bool> {
    if constexpr (std::is_same_v<Stats, typename Kind::TotalStats>) {
      if (fits(piece.extent)) {
        OUTFEED_ASSIGN_OR_RETURN(Stats total, piece.Total<Kind>());
        OUTFEED_RETURN_IF_ERROR(add({piece.extent, std::move(total)}));
        return true;
      }
    }
    if constexpr (kFromGrids) {
      if (Grid<Stats>::ShiftOf(piece.grid) > buckets.shift() && !fits(piece.extent)) return false;
      OUTFEED_ASSIGN_OR_RETURN(auto grid, Grid<Stats>::Decode(piece.grid));
      std::erase_if(grid, [&](const auto& cell) { return !window.Intersects(cell.extent); });
      if (!std::ranges::all_of(grid, fits, &Cell<Stats>::extent)) return false;
      for (const Cell<Stats>& cell : grid) OUTFEED_RETURN_IF_ERROR(add(cell));
      return true;
    }
    return false;
  };
  const Detail detail = kFromGrids ? Detail::kWithoutHistograms : Detail::kAll;
  return scope.Reader(stream, detail).Walk(window, take, [&](const Kind::Record& record) {
    cells[std::min(buckets.IndexOf(record.step), cells.size() - 1)].AddRecord(record);
  });
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_BUCKETS_H_
