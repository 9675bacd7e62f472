#include "server/series/kinds/scalar_kind.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/series/kinds/columns.h"

namespace outfeed {
namespace {

constexpr uint64_t kMaxChunkPoints = 1 << 16;
constexpr int64_t Stamp::* kStampColumns[] = {&Stamp::step, &Stamp::time_ms, &Stamp::epoch,
                                              &Stamp::batch};

// The first byte of encoded statistics.
constexpr int kHasNonFinite = 1;
constexpr int kHasHugeSum = 2;
// The extremes and the weight are float32 values.
constexpr int kNarrow = 4;

}  // namespace

void ScalarStats::Add(const ScalarStats& other) {
  nan_count_ += other.nan_count_;
  pos_inf_count_ += other.pos_inf_count_;
  neg_inf_count_ += other.neg_inf_count_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  weight_ += other.weight_;
  sum_ += other.sum_;
  huge_sum_ += other.huge_sum_;
}

double ScalarStats::FiniteMean() const {
  if (weight_ == 0) return kNan;
  // Rounding must not take the mean of equal values away from them.
  return std::max(min_, std::min(max_, sum_ / weight_ + huge_sum_ / weight_ * kHugeScale));
}

double ScalarStats::Mean() const {
  if (nan_count_ > 0 || (pos_inf_count_ > 0 && neg_inf_count_ > 0)) return kNan;
  if (inf_count() == 0) return FiniteMean();
  return (pos_inf_count_ > 0 ? 1 : -1) * std::numeric_limits<double>::infinity();
}

void ScalarStats::Encode(std::string& out) const {
  const bool non_finite = nan_count_ + inf_count() > 0;
  const bool narrow = FitsFloat(min_) && FitsFloat(max_) && FitsFloat(weight_);
  out += static_cast<char>((non_finite ? kHasNonFinite : 0) | (huge_sum_ != 0 ? kHasHugeSum : 0) |
                           (narrow ? kNarrow : 0));
  for (const double number : {min_, max_, weight_}) {
    narrow ? PutFixed(static_cast<float>(number), out) : PutFixed(number, out);
  }
  PutFixed(sum_, out);
  if (huge_sum_ != 0) PutFixed(huge_sum_, out);
  if (!non_finite) return;
  for (const uint64_t count : {nan_count_, pos_inf_count_, neg_inf_count_}) PutVarint(count, out);
}

ScalarStats ScalarStats::Decode(ByteReader& in) {
  ScalarStats stats;
  const auto flags = in.Fixed<uint8_t>();
  for (double* number : {&stats.min_, &stats.max_, &stats.weight_}) {
    *number = (flags & kNarrow) != 0 ? in.Fixed<float>() : in.Fixed<double>();
  }
  stats.sum_ = in.Fixed<double>();
  if ((flags & kHasHugeSum) != 0) stats.huge_sum_ = in.Fixed<double>();
  if ((flags & kHasNonFinite) == 0) return stats;
  for (uint64_t* count : {&stats.nan_count_, &stats.pos_inf_count_, &stats.neg_inf_count_}) {
    *count = in.Varint();
  }
  return stats;
}

std::string ScalarKind::EncodeChunk(std::span<const Point> points) {
  std::string out;
  PutVarint(points.size(), out);
  std::vector<int64_t> integers(points.size());
  for (const auto column : kStampColumns) {
    std::ranges::transform(points, integers.begin(), column);
    PutIntegers(integers, out);
  }
  std::ranges::transform(points, integers.begin(), &Point::count);
  PutIntegers(integers, out);
  std::vector<double> values(points.size());
  std::ranges::transform(points, values.begin(), &Point::value);
  PutDoubles(values, out);
  return out;
}

absl::StatusOr<std::vector<Point>> ScalarKind::DecodeChunk(std::string_view bytes, Detail) {
  ByteReader in(bytes);
  const uint64_t size = in.Varint();
  if (size > kMaxChunkPoints) return Damaged("a chunk of points");
  std::vector<Point> points(size);
  std::vector<int64_t> integers(size);
  for (const auto column : kStampColumns) {
    ReadIntegers(in, integers);
    for (size_t i = 0; i < size; ++i) points[i].*column = integers[i];
  }
  ReadIntegers(in, integers);
  std::vector<double> values(size);
  ReadDoubles(in, values);
  for (size_t i = 0; i < size; ++i) {
    points[i].count = integers[i];
    points[i].value = values[i];
  }
  if (!in.ok() || !in.done()) return Damaged("a chunk of points");
  return points;
}

absl::Status CheckRows(const v1::ScalarRows& rows, size_t names) {
  const struct {
    std::string_view name;
    int size;
    bool may_be_empty;
  } columns[] = {{"times_ms", rows.times_ms_size(), false},
                 {"sizes", rows.sizes_size(), false},
                 {"epochs", rows.epochs_size(), true},
                 {"counts", rows.counts_size(), true},
                 {"orders", rows.orders_size(), true}};
  for (const auto& column : columns) {
    if (column.size == rows.steps_size() || (column.may_be_empty && column.size == 0)) continue;
    return absl::InvalidArgumentError(absl::StrFormat("the scalars have %d steps but %d %s",
                                                      rows.steps_size(), column.size, column.name));
  }
  const uint64_t size = std::accumulate(rows.sizes().begin(), rows.sizes().end(), uint64_t{0});
  if (std::cmp_not_equal(size, rows.values_size()) ||
      std::cmp_not_equal(size, rows.name_indexes_size())) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the scalars' sizes add up to %d, but there are %d values and %d name_indexes", size,
        rows.values_size(), rows.name_indexes_size()));
  }
  uint32_t highest = 0;
  for (const uint32_t index : rows.name_indexes()) highest = std::max(highest, index);
  if (size > 0 && highest >= names) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a scalar has the name index %d, but the batch has %d names", highest, names));
  }
  return absl::OkStatus();
}

}  // namespace outfeed
