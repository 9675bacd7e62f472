// The parts of tensor/ that have no kernels: views, padding, bins and summaries.

#include "tensor/tensor.h"

#include <cmath>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "status/test_macros.h"
#include "tensor/padding.h"
#include "tensor/reference.h"
#include "tensor/summary.h"

namespace outfeed {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

Tensor Int16s(std::vector<int64_t> shape, const std::vector<long double>& values) {
  return {DType::kInt16, std::move(shape), reference::Encode(DType::kInt16, values)};
}

TensorSummary SummaryOf(const std::vector<long double>& values) {
  return reference::Summarize(values);
}

TEST(DTypeTest, UnknownNumberNamesTheDTypes) {
  EXPECT_THAT(DTypeFromNumber(16), FailsWith(kInvalid, "unknown dtype 16; the dtypes are float64"));
  EXPECT_THAT(DTypeFromNumber(-1), FailsWith(kInvalid, "bool (15)"));
  EXPECT_THAT(DTypeFromNumber(0), FailsWith(kInvalid, "the dtype is missing"));
}

TEST(TensorViewTest, ShapeMustAgreeWithTheBytes) {
  EXPECT_OK(Int16s({}, {7}).View());
  EXPECT_OK(Int16s({3, 0}, {}).View());
  EXPECT_THAT(Int16s({2, 3}, {1, 2}).View(),
              FailsWith(kInvalid, "shape [2, 3] of int16 needs 12 bytes, but the data has 4"));
  EXPECT_THAT(Int16s({-1, -2}, {1, 2}).View(), FailsWith(kInvalid, "negative size"));
  EXPECT_THAT(Int16s(std::vector<int64_t>(33, 1), {1}).View(), FailsWith(kInvalid, "limit is 32"));
}

TEST(TensorViewTest, SizesThatWrapAroundAreRefused) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_THAT(Int16s({kHuge, kHuge}, {}).View(), FailsWith(kInvalid, "too large"));
  EXPECT_THAT(Int16s({0, kHuge, kHuge}, {}).View(), FailsWith(kInvalid, "too large"));
  EXPECT_THAT(TensorView::Create(DType::kFloat64, {{int64_t{1} << 61}}, {}),
              FailsWith(kInvalid, "but the data has 0"));
}

TEST(RowMaskTest, GivesRunsOfRealRows) {
  using Ranges = std::vector<RowRange>;
  EXPECT_EQ(*RowMask().RealRows(3), (Ranges{{0, 3}}));
  EXPECT_EQ(*RowMask::FirstRows(0).RealRows(3), Ranges());
  EXPECT_EQ(*RowMask::FromFlags({true, true, false, true}).RealRows(4), (Ranges{{0, 2}, {3, 4}}));
}

TEST(RowMaskTest, MustFitTheBatch) {
  EXPECT_THAT(RowMask::FirstRows(4).RealRows(3), FailsWith(kInvalid, "valid_rows is 4"));
  EXPECT_THAT(RowMask::FirstRows(-1).RealRows(3), FailsWith(kInvalid, "valid_rows is -1"));
  EXPECT_THAT(RowMask::FromFlags({true}).RealRows(3), FailsWith(kInvalid, "has 1 flags"));
}

TEST(PaddingTest, DroppingUndoesPadding) {
  const Tensor batch = Int16s({2, 2}, {1, 2, 3, 4});
  ASSERT_OK_AND_ASSIGN(const PaddedBatch padded, PadRows(*batch.View(), 3));
  EXPECT_EQ(padded.tensor, Int16s({3, 2}, {1, 2, 3, 4, 0, 0}));
  EXPECT_EQ(*DropPaddedRows(*padded.tensor.View(), padded.mask), batch);
}

TEST(PaddingTest, DropsRowsAnywhere) {
  const RowMask mask = RowMask::FromFlags({false, true, false, true});
  EXPECT_EQ(*DropPaddedRows(*Int16s({4}, {1, 2, 3, 4}).View(), mask), Int16s({2}, {2, 4}));
  EXPECT_EQ(*DropPaddedRows(*Int16s({4, 0}, {}).View(), mask), Int16s({2, 0}, {}));
}

TEST(PaddingTest, RefusesScalarsAndOversizedBatches) {
  const Tensor scalar = Int16s({}, {1}), pair = Int16s({2}, {1, 2});
  EXPECT_THAT(PadRows(*scalar.View(), 2), FailsWith(kInvalid, "is a scalar"));
  EXPECT_THAT(DropPaddedRows(*scalar.View(), RowMask::FirstRows(1)), FailsWith(kInvalid, "scalar"));
  EXPECT_THAT(PadRows(*pair.View(), 1), FailsWith(kInvalid, "has 2 rows, more than the 1"));
  EXPECT_THAT(PadRows(*pair.View(), int64_t{1} << 62), FailsWith(kInvalid, "too large"));
}

TEST(HistogramTest, BinsAreThoseThatTheProtoFixes) {
  EXPECT_EQ(BinOf(1), 0);
  EXPECT_EQ(BinOf(1 + 1.0 / 32), 1);
  EXPECT_EQ(BinOf(2), 32);
  EXPECT_EQ(BinOf(1 - 1.0 / 64), -1);
  EXPECT_EQ(BinOf(std::numeric_limits<double>::denorm_min()), kLowestBin);
  EXPECT_EQ(BinOf(std::numeric_limits<double>::max()), kHighestBin);
  for (int32_t bin = kLowestBin + 6 * kBinsPerOctave; bin <= kHighestBin; ++bin) {
    ASSERT_EQ(BinOf(BinLowerEdge(bin)), bin);
    ASSERT_EQ(BinOf(std::nextafter(BinLowerEdge(bin), 0)), bin - 1);
    ASSERT_EQ(BinOf(BinMiddle(bin)), bin);
  }
}

TEST(SummaryTest, MergeLosesTheHistogramIfAPartLacksIt) {
  TensorSummary bare = SummaryOf({1, 2});
  bare.histogram = {};
  TensorSummary merged = SummaryOf({3});
  merged.Merge(SummaryOf({0, 0}));
  EXPECT_TRUE(merged.HasHistogram());
  merged.Merge(bare);
  merged.Merge(SummaryOf({6}));
  EXPECT_FALSE(merged.HasHistogram());
  EXPECT_TRUE(std::isnan(merged.Quantile(0.5)));
  EXPECT_DOUBLE_EQ(merged.mean, 2);
}

TEST(SummaryTest, MergeOfOppositeExtremesStaysFinite) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  TensorSummary merged = SummaryOf({kLargest});
  merged.Merge(SummaryOf({-kLargest}));
  merged.Merge(merged);
  EXPECT_EQ(merged.count, 4);
  EXPECT_EQ(merged.mean, 0);
  EXPECT_EQ(merged.std, kLargest);
}

TEST(SummaryTest, ValidateNamesEachInconsistency) {
  using Damage = std::function<void(TensorSummary&)>;
  const std::pair<Damage, const char*> cases[] = {
      {[](auto& s) { s.nan_count = 9; }, "fewer than its 9 NaN"},
      {[](auto& s) { s.nan_count = s.pos_inf_count = uint64_t{1} << 63; }, "fewer than"},
      {[](auto& s) { s.mean = NAN; }, "no finite values have"},
      {[](auto& s) { s.std = -1; }, "no finite values have"},
      {[](auto& s) { s.min = 10; }, "no finite values have"},
      {[](auto& s) { s.histogram.positive[1].index = 0; }, "must ascend"},
      {[](auto& s) { s.histogram.positive[1].index = kHighestBin + 1; }, "out of place"},
      {[](auto& s) { s.histogram.positive[0].count = 0; }, "is empty"},
      {[](auto& s) { s.histogram.negative[0].count = 2; }, "counts more values"},
      {[](auto& s) { s.histogram.negative.clear(); }, "leaves out 1 finite"},
  };
  for (const auto& [damage, cause] : cases) {
    TensorSummary summary = SummaryOf({-1, 0, 1, 2});
    ASSERT_OK(summary.Validate());
    damage(summary);
    EXPECT_THAT(summary.Validate(), FailsWith(kInvalid, cause));
  }
}

}  // namespace
}  // namespace outfeed
