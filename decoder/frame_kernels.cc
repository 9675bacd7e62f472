#include "decoder/frame_kernels.h"

#include <algorithm>
#include <limits>
#include <numbers>
#include <type_traits>

// clang-format off
#include "tensor/simd_targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decoder/frame_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/contrib/math/math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace outfeed::ctc::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
Extremes FindExtremes(std::span<const T> values) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const auto first = hn::Set(d, values[0]);
  auto low = first;
  auto high = first;
  auto nan = hn::MaskFalse(d);
  size_t i = 0;
  for (; i + 2 * lanes <= values.size(); i += 2 * lanes) {
    const auto a = hn::LoadU(d, &values[i]);
    const auto b = hn::LoadU(d, &values[i + lanes]);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    nan = hn::Or(nan, hn::IsEitherNaN(a, b));
  }
  for (; i < values.size(); i += lanes) {
    const auto a = hn::LoadNOr(first, d, &values[i], values.size() - i);
    low = hn::Min(low, a);
    high = hn::Max(high, a);
    nan = hn::Or(nan, hn::IsNaN(a));
  }
  return {hn::ReduceMin(d, low), hn::ReduceMax(d, high), !hn::AllFalse(d, nan)};
}

// For x from -64 to 0. Floats get a shorter way than Highway's, which must serve any x: with many
// classes, this is most of a decoder's work. The relative error is under 2e-7 near 0 and grows with
// -x, as the result's share of a sum shrinks.
template <typename D>
HWY_INLINE hn::Vec<D> BoundedExp(D d, hn::Vec<D> x) {
  if constexpr (std::is_same_v<hn::TFromD<D>, double>) {
    return hn::Exp(d, x);
  } else {
    // x / ln 2 = n + f, with |f| <= 1/2. Adding the rounder leaves n in the low bits of the sum.
    const auto log2e = hn::Set(d, std::numbers::log2e_v<float>);
    const auto rounder = hn::Set(d, 0x1.8p23F);
    const auto rounded = hn::MulAdd(x, log2e, rounder);
    const auto f = hn::MulAdd(x, log2e, hn::Sub(rounder, rounded));
    // A minimax polynomial for 2^f, exact at 0. Then n is added to its exponent.
    auto power = hn::Set(d, 0.00132647234F);
    for (const float coefficient :
         {0.00967151833F, 0.055507338F, 0.24022242F, 0.693146978F, 1.0F}) {
      power = hn::MulAdd(power, f, hn::Set(d, coefficient));
    }
    const hn::RebindToUnsigned<D> bits;
    return hn::BitCast(
        d, hn::Add(hn::BitCast(bits, power), hn::ShiftLeft<23>(hn::BitCast(bits, rounded))));
  }
}

template <typename T>
double SumExp(std::span<const T> values, T max) {
  // Each block's sum moves to a double before rounding can build up in it.
  constexpr size_t kBlock = 512;
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const auto offset = hn::Set(d, max);
  // A term that small is lost beside the largest, which is 1, and denormals would be slow.
  const auto negligible = hn::Set(d, -64);
  const auto term = [&](auto value) HWY_ATTR {
    return BoundedExp(d, hn::Max(hn::Sub(value, offset), negligible));
  };
  double total = 0;
  for (size_t i = 0; i < values.size();) {
    const size_t end = std::min(i + kBlock, values.size());
    auto sum = hn::Zero(d);
    for (; i + 2 * lanes <= end; i += 2 * lanes) {
      sum = hn::Add(
          sum, hn::Add(term(hn::LoadU(d, &values[i])), term(hn::LoadU(d, &values[i + lanes]))));
    }
    for (; i < end; i += lanes) {
      const auto zero_probability = hn::Set(d, -std::numeric_limits<T>::infinity());
      sum = hn::Add(sum, term(hn::LoadNOr(zero_probability, d, &values[i], end - i)));
    }
    total += hn::ReduceSum(d, sum);
  }
  return total;
}

template <typename T>
size_t Select(std::span<const T> values, T floor, size_t limit, int32_t* indexes) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const auto floors = hn::Set(d, floor);
  size_t count = 0;
  for (size_t i = 0; i < values.size(); i += lanes) {
    // Mostly very few are chosen, so it pays to pass over several vectors at once.
    for (; i + 4 * lanes < values.size(); i += 4 * lanes) {
      const T* block = &values[i];
      const auto most =
          hn::Max(hn::Max(hn::LoadU(d, block), hn::LoadU(d, block + lanes)),
                  hn::Max(hn::LoadU(d, block + 2 * lanes), hn::LoadU(d, block + 3 * lanes)));
      if (!hn::AllFalse(d, hn::Ge(most, floors))) break;
    }
    const size_t left = values.size() - i;
    auto chosen = left >= lanes ? hn::Ge(hn::LoadU(d, &values[i]), floors)
                                : hn::And(hn::FirstN(d, left),
                                          hn::Ge(hn::LoadN(d, &values[i], left), floors));
    while (!hn::AllFalse(d, chosen)) {
      indexes[count] = static_cast<int32_t>(i + hn::FindKnownFirstTrue(d, chosen));
      if (++count == limit) return count;
      chosen = hn::AndNot(hn::SetOnlyFirst(chosen), chosen);
    }
  }
  return count;
}

const FrameKernels* Kernels() {
  static constexpr FrameKernels kKernels = {{FindExtremes<float>, SumExp<float>, Select<float>},
                                            {FindExtremes<double>, SumExp<double>, Select<double>}};
  return &kKernels;
}

}  // namespace
}  // namespace outfeed::ctc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace outfeed::ctc {

HWY_EXPORT(Kernels);

const FrameKernels& BestFrameKernels() { return *HWY_DYNAMIC_DISPATCH(Kernels)(); }

}  // namespace outfeed::ctc
#endif
