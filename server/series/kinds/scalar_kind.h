#ifndef OUTFEED_SERVER_SERIES_KINDS_SCALAR_KIND_H_
#define OUTFEED_SERVER_SERIES_KINDS_SCALAR_KIND_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "outfeed/v1/batch.pb.h"
#include "outfeed/v1/query.pb.h"
#include "outfeed/v1/writer.pb.h"
#include "server/series/kinds/extent.h"
#include "server/store/bytes.h"

namespace outfeed {

struct Point : Stamp {
  double value = 0;
  // The value is a mean over so many samples.
  uint64_t count = 1;
};

// All that charts and averages need of some points.
class ScalarStats {
 public:
  void Add(const Point& point) {
    const double value = point.value;
    if (!std::isfinite(value)) [[unlikely]] {
      ++(std::isnan(value) ? nan_count_ : value > 0 ? pos_inf_count_ : neg_inf_count_);
      return;
    }
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
    const auto weight = static_cast<double>(point.count);
    weight_ += weight;
    if (std::abs(value) < kHuge) [[likely]] {
      sum_ += value * weight;
    } else {
      huge_sum_ += value / kHugeScale * weight;
    }
  }
  void Add(const ScalarStats& other);

  uint64_t nan_count() const { return nan_count_; }
  uint64_t inf_count() const { return pos_inf_count_ + neg_inf_count_; }

  // Of the finite values; NaN if there are none, or for the mean, if they have no weight.
  double min() const { return min_ <= max_ ? min_ : kNan; }
  double max() const { return min_ <= max_ ? max_ : kNan; }
  double FiniteMean() const;

  // Of all values, as floating-point arithmetic would have it: a NaN makes it NaN.
  double Mean() const;

  void Encode(std::string& out) const;
  static ScalarStats Decode(ByteReader& in);

 private:
  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  // Values from kHuge up are summed apart and scaled down, so that no sum overflows.
  static constexpr double kHuge = 0x1p800;
  static constexpr double kHugeScale = 0x1p256;

  uint64_t nan_count_ = 0;
  uint64_t pos_inf_count_ = 0;
  uint64_t neg_inf_count_ = 0;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  double weight_ = 0;
  double sum_ = 0;
  double huge_sum_ = 0;
};

// How much of each record a reader needs.
enum class Detail { kAll, kWithoutHistograms };

// See kinds.h.
struct ScalarKind {
  static constexpr char kTag = 's';
  static constexpr v1::SeriesKind kSeriesKind = v1::SERIES_KIND_SCALAR;
  static constexpr int kTallyField = v1::Tally::kPointsFieldNumber;
  static constexpr std::string_view kPlural = "points";
  using Record = Point;
  using CellStats = ScalarStats;
  using TotalStats = ScalarStats;
  static constexpr size_t kRecordsPerCell = 128;
  static constexpr size_t kMaxChunkRecords = 4096;

  static std::string EncodeChunk(std::span<const Point> points);
  static absl::StatusOr<std::vector<Point>> DecodeChunk(std::string_view bytes, Detail detail);
};

// Checks that the columns agree with each other and refer to fewer than `names`.
absl::Status CheckRows(const v1::ScalarRows& rows, size_t names);

// Calls `visit`, a void(uint32_t name_index, uint32_t place, const Point&), for each value of
// checked rows.
template <typename Visit>
void ForEachPoint(const v1::ScalarRows& rows, int64_t batch, Visit visit) {
  const uint32_t* const name_indexes = rows.name_indexes().data();
  const double* const values = rows.values().data();
  uint32_t place = 0;
  for (int row = 0; row < rows.steps_size(); ++row) {
    const Stamp stamp = {rows.steps(row), rows.times_ms(row),
                         rows.epochs().empty() ? kNoEpoch : rows.epochs(row), batch};
    const uint64_t count = rows.counts().empty() ? 1 : rows.counts(row);
    for (const uint32_t end = place + rows.sizes(row); place < end; ++place) {
      visit(name_indexes[place], place, Point{stamp, values[place], count});
    }
  }
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_KINDS_SCALAR_KIND_H_
