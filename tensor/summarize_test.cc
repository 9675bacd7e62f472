#include "tensor/summarize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "status/test_macros.h"
#include "tensor/convert.h"
#include "tensor/kernels.h"
#include "tensor/reference.h"
#include "tensor/simd_targets.h"

// After simd_targets.h.
#include "hwy/targets.h"

namespace outfeed {
namespace {

using Values = std::vector<long double>;

constexpr long double kNan = std::numeric_limits<long double>::quiet_NaN();
constexpr long double kInf = std::numeric_limits<long double>::infinity();
// More than two blocks, and no multiple of a vector.
constexpr size_t kLong = 2 * kBlockElements + 301;

template <typename Function>
void OnEveryTarget(const Function& function) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    function();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void ExpectAgreement(const TensorSummary& actual, const TensorSummary& exact) {
  EXPECT_OK(actual.Validate());
  EXPECT_EQ(actual.count, exact.count);
  EXPECT_EQ(actual.nan_count, exact.nan_count);
  EXPECT_EQ(actual.pos_inf_count, exact.pos_inf_count);
  EXPECT_EQ(actual.neg_inf_count, exact.neg_inf_count);
  EXPECT_EQ(actual.zero_count, exact.zero_count);
  EXPECT_TRUE(actual.histogram == exact.histogram);
  if (exact.finite_count() == 0) {
    for (const double x : {actual.mean, actual.std, actual.min, actual.max}) {
      EXPECT_TRUE(std::isnan(x));
    }
    return;
  }
  // A denormal result can be no closer than the spacing of denormals.
  const double spacing = exact.std == 0 ? 0 : std::numeric_limits<double>::denorm_min();
  EXPECT_NEAR(actual.mean, exact.mean, 1e-9 * std::abs(exact.mean) + 1e-9 * exact.std + spacing);
  EXPECT_NEAR(actual.std, exact.std, 1e-7 * exact.std + spacing);
  EXPECT_EQ(actual.min, exact.min);
  EXPECT_EQ(actual.max, exact.max);
}

class SummarizeTest : public testing::TestWithParam<DType> {
 protected:
  static DType dtype() { return GetParam(); }

  Values Normal(size_t count, long double mean, long double std) {
    std::normal_distribution<double> normal;
    Values values(count);
    for (long double& value : values) value = mean + std * normal(random_);
    return values;
  }

  std::vector<std::byte> RandomBytes(size_t elements) {
    std::vector<std::byte> bytes(elements * ElementBytes(dtype()));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
    return bytes;
  }

  static void CheckBytes(std::span<const std::byte> bytes) {
    const int64_t size = bytes.size() / ElementBytes(dtype());
    ASSERT_OK_AND_ASSIGN(const TensorView view, TensorView::Create(dtype(), {{size}}, bytes));
    TensorSummary exact = reference::Summarize(reference::Decode(dtype(), bytes));
    OnEveryTarget([&] { ExpectAgreement(*Summarize(view), exact); });
    exact.histogram = {};
    ExpectAgreement(*Summarize(view, {}, SummaryDetail::kMoments), exact);
  }

  static void Check(const Values& values) { CheckBytes(reference::Encode(dtype(), values)); }

  std::mt19937_64 random_{GetParam() == DType::kBool ? 1U : 2U};
};

TEST_P(SummarizeTest, EveryTailLengthFromEmptyOn) {
  for (const size_t start : {size_t{0}, kBlockElements - 2}) {
    for (size_t size = start; size < start + (start == 0 ? 140 : 36); ++size) {
      SCOPED_TRACE(size);
      Values values = Normal(size, 3, 20);
      if (size % 3 == 1) values.front() = 0;
      Check(values);
    }
  }
}

TEST_P(SummarizeTest, RandomBitsAtEveryAlignment) {
  const std::vector<std::byte> bytes = RandomBytes(kLong + 8);
  for (size_t offset = 0; offset < 8; ++offset) {
    CheckBytes(std::span(bytes).subspan(offset, kLong * ElementBytes(dtype())));
  }
}

TEST_P(SummarizeTest, LargeMeanWithSmallSpread) {
  Check(Normal(20 * kBlockElements, 1e8, 1));
  Check(Normal(kLong, 1e8, 8));
  Check(Normal(kLong, -1e8, 2e-8));  // The last bit of a double.
}

TEST_P(SummarizeTest, ValuesNearTheLimits) {
  const long double largest = LargestValue(dtype());
  for (const long double sign : {1, -1}) {
    for (const long double spread : {3.0L, largest * 1e-15L, largest * 1e-6L, largest / 8}) {
      Check(Normal(kLong, sign * (largest - 2 * spread), spread));
    }
  }
  Check(Normal(kLong, 0, largest));
  Check({largest, -largest});
  Check({-largest, largest, largest, kNan, kInf});
}

TEST_P(SummarizeTest, TinyValuesAndDenormals) {
  for (const long double scale : {1e-2L, 1e-5L, 1e-38L, 1e-44L, 1e-160L, 3e-308L, 2e-323L}) {
    SCOPED_TRACE(scale);
    Check(Normal(kLong, 0, scale));
    Check(Normal(kLong, scale, scale * 1e-6L));
    Check(Normal(20, 0, scale));
  }
}

TEST_P(SummarizeTest, ConstantHasNoSpreadAtAll) {
  for (const long double value : {0.0L, -0.0L, 0.1L, -7.3L, 1e-310L, 1e18L + 1, 1e308L}) {
    Check(Values(kLong, value));
  }
}

TEST_P(SummarizeTest, FirstElementIsAnOutlier) {
  for (const long double outlier : {0.0L, 1e4L, -1e12L, 1e300L}) {
    Values values = Normal(kLong, 100, 2);
    values.front() = outlier;
    Check(values);
  }
}

TEST_P(SummarizeTest, ScaleDriftsFromBlockToBlock) {
  for (const int direction : {1, -1}) {
    Values values = Normal(12 * kBlockElements, 0, 1);
    for (size_t i = 0; i < values.size(); ++i) {
      const int block = static_cast<int>(i / kBlockElements);
      values[i] = std::ldexp(values[i], direction * block * block * block);
    }
    Check(values);
  }
}

TEST_P(SummarizeTest, NonFiniteValuesAreCountedAndLeftOut) {
  Check({1, 2, kNan, kInf});
  Check({kNan, 0, -kInf, 5});
  Check({kInf, -kInf});
  Values values(kLong, kNan);
  Check(values);
  values.back() = 3;
  Check(values);
  for (size_t position = 0; position < 100; ++position) {
    values = Normal(100, 0, 5);
    values[position] = Values{kNan, kInf, -kInf}[position % 3];
    Check(values);
  }
}

TEST_P(SummarizeTest, PaddedRowsCountNowhere) {
  for (const int64_t columns : {1, 37, 700}) {
    const int64_t rows = 10000 / columns;
    std::vector<bool> flags;
    Values all, real;
    for (int64_t row = 0; row < rows; ++row) {
      flags.push_back(random_() % 3 != 0);
      const Values values = flags.back() ? Normal(columns, 5, 3) : Values(columns, kNan);
      all.insert(all.end(), values.begin(), values.end());
      if (flags.back()) real.insert(real.end(), values.begin(), values.end());
    }
    const std::vector<std::byte> bytes = reference::Encode(dtype(), all);
    ASSERT_OK_AND_ASSIGN(const auto view, TensorView::Create(dtype(), {{rows, columns}}, bytes));
    const Values kept = reference::Decode(dtype(), reference::Encode(dtype(), real));
    ExpectAgreement(*Summarize(view, RowMask::FromFlags(flags)), reference::Summarize(kept));

    const Values decoded = reference::Decode(dtype(), bytes);
    for (const int64_t valid : {int64_t{0}, int64_t{5}, rows}) {
      ExpectAgreement(*Summarize(view, RowMask::FirstRows(valid)),
                      reference::Summarize(std::span(decoded).first(valid * columns)));
    }
  }
}

TEST_P(SummarizeTest, QuantilesAreWithinTwoPercent) {
  for (const auto& bytes : {RandomBytes(1000), reference::Encode(dtype(), Normal(1000, 1, 30)),
                            reference::Encode(dtype(), Normal(1000, 0, 2e-322L))}) {
    ASSERT_OK_AND_ASSIGN(const auto view, TensorView::Create(dtype(), {{1000}}, bytes));
    const TensorSummary summary = *Summarize(view);
    Values sorted = reference::Decode(dtype(), bytes);
    std::erase_if(sorted, [](long double value) { return !std::isfinite(value); });
    std::ranges::sort(sorted);
    for (int percent = 0; percent <= 100; ++percent) {
      const double q = percent / 100.0;
      const long double exact = sorted[static_cast<size_t>(q * (sorted.size() - 1))];
      const long double tolerance = percent % 100 == 0 ? 1e-15L : 0.02L;
      EXPECT_LE(std::abs(summary.Quantile(q) - exact), tolerance * std::abs(exact)) << "q = " << q;
    }
  }
}

TEST_P(SummarizeTest, MergedPartsEqualTheWhole) {
  const long double largest = LargestValue(dtype());
  for (const long double scale : {1.0L, 1e-300L, largest / 2}) {
    TensorSummary merged;
    Values whole;
    for (const Values& part : {Normal(500, scale, scale), Values{}, Values{kNan, 0},
                               Normal(3, -2 * scale, scale / 100), Values(90, 2 * scale)}) {
      const Values values = reference::Decode(dtype(), reference::Encode(dtype(), part));
      merged.Merge(reference::Summarize(values));
      whole.insert(whole.end(), values.begin(), values.end());
    }
    ExpectAgreement(merged, reference::Summarize(whole));
  }
}

TEST_P(SummarizeTest, ConversionGivesTheNearestValue) {
  std::vector<std::byte> bytes = RandomBytes(65539);
  // Every bit pattern, for the dtypes that have few.
  for (size_t i = 0; i < 65536 && ElementBytes(dtype()) <= 2; ++i) {
    std::memcpy(&bytes[i * ElementBytes(dtype())], &i, ElementBytes(dtype()));
  }
  const Values exact = reference::Decode(dtype(), bytes);
  const auto check = [&]<typename T>(std::vector<T> out) {
    ConvertElements(dtype(), bytes, out);
    for (size_t i = 0; i < exact.size(); ++i) {
      const T nearest = static_cast<T>(exact[i]);
      if (out[i] != nearest && !(std::isnan(out[i]) && std::isnan(nearest))) {
        FAIL() << "element " << i << " is " << out[i] << ", not " << nearest;
      }
    }
  };
  OnEveryTarget([&] {
    check(std::vector<float>(exact.size()));
    check(std::vector<double>(exact.size()));
  });
}

INSTANTIATE_TEST_SUITE_P(EveryDType, SummarizeTest, testing::ValuesIn(reference::AllDTypes()),
                         [](const auto& info) { return std::string(DTypeName(info.param)); });

TEST(LargeTensorTest, CountsSurviveTheFlushingOfCounters) {
  constexpr int64_t kRepeats = 50000;
  Values cycle(100);
  std::iota(cycle.begin(), cycle.end(), -30);
  TensorSummary exact = reference::Summarize(cycle);
  exact.count *= kRepeats;
  exact.zero_count *= kRepeats;
  for (HistogramBin& bin : exact.histogram.negative) bin.count *= kRepeats;
  for (HistogramBin& bin : exact.histogram.positive) bin.count *= kRepeats;
  std::vector<int8_t> elements(kRepeats * cycle.size());
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<int8_t>(i % 100 - 30);
  ASSERT_OK_AND_ASSIGN(const auto view, TensorView::Create(DType::kInt8, {{kRepeats, 100}},
                                                           std::as_bytes(std::span(elements))));
  ExpectAgreement(*Summarize(view), exact);
}

}  // namespace
}  // namespace outfeed
