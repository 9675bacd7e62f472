#include "tensor/kernels.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "tensor/histogram.h"
#include "tensor/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/kernels.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace outfeed::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kPrefetchBytes = 2048;

// Calls `visit(values, index)` for each pair of vectors. The last pair is filled out with `filler`.
// Returns how many fillers there were.
template <typename T, class Visit>
HWY_INLINE size_t ForEachVectorPair(std::span<const T> block, T filler, const Visit& visit) {
  constexpr hn::ScalableTag<T> d;
  const size_t step = 2 * hn::Lanes(d);
  size_t i = 0;
  for (; i + step <= block.size(); i += step) visit(block.data() + i, i);
  if (i == block.size()) return 0;
  T tail[2 * hn::MaxLanes(d)];
  std::fill_n(tail, step, filler);
  std::copy(block.begin() + i, block.end(), tail);
  visit(tail, i);
  return i + step - block.size();
}

// Adds one to the integer lanes of `counts` where `mask` is true.
template <class D, class Counts>
HWY_INLINE void CountWhere(D d, hn::Mask<D> mask, Counts& counts) {
  counts = hn::Sub(counts, hn::BitCast(hn::DFromV<Counts>(), hn::VecFromMask(d, mask)));
}

// Prefetching cannot fault, so the address may lie past the data.
HWY_INLINE void PrefetchAhead(const void* address, size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): adding to the pointer itself would be undefined.
  hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(address) + bytes));
}

template <typename T>
BlockSums SumBlock(std::span<const T> block) {
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> counters;
  const hn::ScalableTag<double> wide;
  const size_t lanes = hn::Lanes(d);
  const auto anchor = hn::Set(wide, block[0]);
  auto low = hn::Set(d, block[0]), high = low;
  auto zeros = hn::Zero(counters);
  // Four of each, so that an addition need not wait for the one before.
  auto sum0 = hn::Zero(wide), sum1 = sum0, sum2 = sum0, sum3 = sum0;
  auto squares0 = sum0, squares1 = sum0, squares2 = sum0, squares3 = sum0;

  const auto add = [&](const T* values, auto& sum, auto& squares) HWY_ATTR {
    auto distance = hn::Zero(wide);
    if constexpr (sizeof(T) == sizeof(double)) {
      distance = hn::Sub(hn::LoadU(wide, values), anchor);
    } else {
      const hn::Rebind<T, decltype(wide)> half;
      distance = hn::Sub(hn::PromoteTo(wide, hn::LoadU(half, values)), anchor);
    }
    sum = hn::Add(sum, distance);
    squares = hn::MulAdd(distance, distance, squares);
  };
  const size_t fillers = ForEachVectorPair(block, block[0], [&](const T* values, size_t) HWY_ATTR {
    PrefetchAhead(values, kPrefetchBytes);
    const auto a = hn::LoadU(d, values), b = hn::LoadU(d, values + lanes);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    CountWhere(d, hn::Eq(a, hn::Zero(d)), zeros);
    CountWhere(d, hn::Eq(b, hn::Zero(d)), zeros);
    add(values, sum0, squares0);
    add(values + lanes, sum1, squares1);
    if constexpr (sizeof(T) < sizeof(double)) {
      add(values + lanes / 2, sum2, squares2);
      add(values + lanes + lanes / 2, sum3, squares3);
    }
  });
  return {.sum = hn::ReduceSum(wide, hn::Add(hn::Add(sum0, sum1), hn::Add(sum2, sum3))),
          .sum_squares = hn::ReduceSum(
              wide, hn::Add(hn::Add(squares0, squares1), hn::Add(squares2, squares3))),
          .min = hn::ReduceMin(d, low),
          .max = hn::ReduceMax(d, high),
          .zero_count = hn::ReduceSum(counters, zeros) - (block[0] == 0 ? fillers : 0)};
}

template <typename T>
NonFiniteCounts ReplaceNonFinite(std::span<const T> block, T substitute, T* out) {
  const hn::ScalableTag<T> d;
  const hn::RebindToUnsigned<decltype(d)> counters;
  auto nan = hn::Zero(counters), pos_inf = nan, neg_inf = nan;
  ForEachVectorPair(block, T{0}, [&](const T* values, size_t index) HWY_ATTR {
    for (const size_t i : {size_t{0}, hn::Lanes(d)}) {
      const auto v = hn::LoadU(d, values + i);
      CountWhere(d, hn::IsNaN(v), nan);
      CountWhere(d, hn::Eq(v, hn::Inf(d)), pos_inf);
      CountWhere(d, hn::Eq(v, hn::Neg(hn::Inf(d))), neg_inf);
      hn::StoreU(hn::IfThenElse(hn::IsFinite(v), v, hn::Set(d, substitute)), d, out + index + i);
    }
  });
  return {hn::ReduceSum(counters, nan), hn::ReduceSum(counters, pos_inf),
          hn::ReduceSum(counters, neg_inf)};
}

template <typename T>
T SmallestMagnitude(std::span<const T> block) {
  const hn::ScalableTag<T> d;
  const auto positive_or_infinite = [&](const T* values) HWY_ATTR {
    const auto magnitude = hn::Abs(hn::LoadU(d, values));
    return hn::IfThenElse(hn::Gt(magnitude, hn::Zero(d)), magnitude, hn::Inf(d));
  };
  auto smallest = hn::Inf(d);
  ForEachVectorPair(block, T{0}, [&](const T* values, size_t) HWY_ATTR {
    smallest = hn::Min(smallest, hn::Min(positive_or_infinite(values),
                                         positive_or_infinite(values + hn::Lanes(d))));
  });
  return hn::ReduceMin(d, smallest);
}

template <typename T>
void CountBins(std::span<const T> block, int32_t first_bin, int32_t last_bin, uint32_t* table,
               std::span<const std::byte> upcoming) {
  // Below the sign, the exponent and the top of the fraction spell the bin, plus a bias.
  constexpr int kExponentBits = 8 * sizeof(T) - std::numeric_limits<T>::digits;
  constexpr int kKeyBits = kExponentBits + std::countr_zero(unsigned{kBinsPerOctave});
  constexpr int32_t kBias = (std::numeric_limits<T>::max_exponent - 1) * kBinsPerOctave;

  const hn::ScalableTag<T> d;
  const hn::Repartition<int32_t, decltype(d)> words;
  const hn::RebindToUnsigned<decltype(words)> bits;
  const auto first_key = hn::Set(words, first_bin + kBias);
  const auto last_key = hn::Set(words, last_bin + kBias);
  const auto positive = hn::Sub(hn::And(hn::Iota(words, 0), hn::Set(words, kCountersPerSign - 1)),
                                hn::Set(words, (first_bin + kBias) * kCountersPerBin));
  const auto negative = hn::Add(positive, hn::Set(words, kCountersPerSign));
  const auto counter_of = [&](auto top) HWY_ATTR {
    const auto key = hn::ShiftRight<32 - kKeyBits>(hn::ShiftLeft<1>(hn::BitCast(bits, top)));
    const auto row = hn::Clamp(hn::BitCast(words, key), first_key, last_key);
    return hn::Add(hn::ShiftLeft<std::countr_zero(kCountersPerBin)>(row),
                   hn::IfNegativeThenElse(top, negative, positive));
  };

  // The increments are scalar, and leave the vector units and memory idle. So they trail the
  // working out of later counters, and the next block is fetched meanwhile.
  constexpr size_t kLag = 128;
  const size_t step = 2 * hn::Lanes(d);
  HWY_ALIGN int32_t counters[kBlockElements];
  size_t counted = 0;
  ForEachVectorPair(block, T{0}, [&](const T* values, size_t index) HWY_ATTR {
    const auto a = hn::BitCast(words, hn::LoadU(d, values));
    const auto b = hn::BitCast(words, hn::LoadU(d, values + hn::Lanes(d)));
    if constexpr (sizeof(T) == sizeof(double)) {
      hn::Store(counter_of(hn::ConcatOdd(words, b, a)), words, counters + index);
    } else {
      hn::Store(counter_of(a), words, counters + index);
      hn::Store(counter_of(b), words, counters + index + hn::Lanes(d));
    }
    if (index * sizeof(T) < upcoming.size()) hwy::Prefetch(&upcoming[index * sizeof(T)]);
    if (index < kLag) return;
    HWY_UNROLL(32)
    for (size_t i = 0; i < step; ++i) ++table[counters[counted + i]];
    counted += step;
  });
  HWY_UNROLL(8)
  for (size_t i = counted; i < block.size(); ++i) ++table[counters[i]];
}

}  // namespace
}  // namespace outfeed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace outfeed {

template <typename T>
BlockSums SumBlock(std::span<const T> block) {
  HWY_EXPORT_T(Table, SumBlock<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(block);
}

template <typename T>
NonFiniteCounts ReplaceNonFinite(std::span<const T> block, T substitute, T* out) {
  HWY_EXPORT_T(Table, ReplaceNonFinite<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(block, substitute, out);
}

template <typename T>
T SmallestMagnitude(std::span<const T> block) {
  HWY_EXPORT_T(Table, SmallestMagnitude<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(block);
}

template <typename T>
void CountBins(std::span<const T> block, int32_t first_bin, int32_t last_bin, uint32_t* table,
               std::span<const std::byte> upcoming) {
  HWY_EXPORT_T(Table, CountBins<T>);
  HWY_DYNAMIC_DISPATCH_T(Table)(block, first_bin, last_bin, table, upcoming);
}

template BlockSums SumBlock(std::span<const float>);
template BlockSums SumBlock(std::span<const double>);
template NonFiniteCounts ReplaceNonFinite(std::span<const float>, float, float*);
template NonFiniteCounts ReplaceNonFinite(std::span<const double>, double, double*);
template float SmallestMagnitude(std::span<const float>);
template double SmallestMagnitude(std::span<const double>);
template void CountBins(std::span<const float>, int32_t, int32_t, uint32_t*,
                        std::span<const std::byte>);
template void CountBins(std::span<const double>, int32_t, int32_t, uint32_t*,
                        std::span<const std::byte>);

}  // namespace outfeed
#endif  // HWY_ONCE
