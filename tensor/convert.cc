#include "tensor/convert.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "tensor/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/convert.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace outfeed::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Doubles = hn::ScalableTag<double>;
using Int32s = hn::Rebind<int32_t, Floats>;
using Uint16s = hn::Rebind<uint16_t, Floats>;

// Stores `convert` of each vector of `In` elements. They are loaded as bytes, for any alignment.
template <typename In, class D, class Convert>
HWY_INLINE void ConvertVectors(D d, const std::byte* in, std::span<hn::TFromD<D>> out,
                               const Convert& convert) {
  const hn::Rebind<In, D> elements;
  const hn::Repartition<uint8_t, decltype(elements)> bytes;
  const auto* source = reinterpret_cast<const uint8_t*>(in);
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= out.size(); i += lanes) {
    const auto v = hn::BitCast(elements, hn::LoadU(bytes, source + i * sizeof(In)));
    hn::StoreU(convert(v), d, out.data() + i);
  }
  if (i == out.size()) return;
  In tail[hn::MaxLanes(D())] = {};
  hn::TFromD<D> converted[hn::MaxLanes(D())];
  std::memcpy(tail, source + i * sizeof(In), (out.size() - i) * sizeof(In));
  hn::StoreU(convert(hn::LoadU(elements, tail)), d, converted);
  std::copy_n(converted, out.size() - i, out.data() + i);
}

HWY_INLINE hn::Vec<Floats> FromFloat16(hn::Vec<Uint16s> bits) {
  const Floats d;
  const auto value = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return value;
#else
  // Where Highway emulates this, it takes the exponent of NaN and infinity for one more octave.
  return hn::Or(value, hn::IfThenElseZero(hn::Ge(hn::Abs(value), hn::Set(d, 65536)), hn::Inf(d)));
#endif
}

// The same bits, one place lower, are a float16 of 1/256 the value. Only all ones is NaN.
HWY_INLINE hn::Vec<Floats> FromFloat8E4m3fn(hn::Vec<Uint16s> bits) {
  const Uint16s d;
  const auto all_ones = hn::Set(d, 0x7f);
  const auto magnitude = hn::And(bits, all_ones);
  const auto half = hn::Or(hn::ShiftLeft<8>(hn::Xor(bits, magnitude)), hn::ShiftLeft<7>(magnitude));
  const auto with_nan = hn::IfThenElse(hn::Eq(magnitude, all_ones), hn::Set(d, 0x7e00), half);
  return hn::Mul(FromFloat16(with_nan), hn::Set(Floats(), 256));
}

// For the dtypes of one or two bytes.
void NarrowToFloat(DType dtype, const std::byte* in, std::span<float> out) {
  const Floats d;
  const auto integer = [&](auto v)
                           HWY_ATTR { return hn::ConvertTo(d, hn::PromoteTo(Int32s(), v)); };
  switch (dtype) {
    case DType::kFloat16:
      return ConvertVectors<uint16_t>(d, in, out, [](auto v) HWY_ATTR { return FromFloat16(v); });
    case DType::kBfloat16:
      return ConvertVectors<uint16_t>(d, in, out, [&](auto v) HWY_ATTR {
        return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(Int32s(), v)));
      });
    case DType::kFloat8E4m3fn:
      return ConvertVectors<uint8_t>(d, in, out, [](auto v) HWY_ATTR {
        return FromFloat8E4m3fn(hn::PromoteTo(Uint16s(), v));
      });
    case DType::kFloat8E5m2:
      return ConvertVectors<uint8_t>(d, in, out, [](auto v) HWY_ATTR {
        return FromFloat16(hn::ShiftLeft<8>(hn::PromoteTo(Uint16s(), v)));
      });
    case DType::kInt8:
      return ConvertVectors<int8_t>(d, in, out, integer);
    case DType::kInt16:
      return ConvertVectors<int16_t>(d, in, out, integer);
    case DType::kUint8:
      return ConvertVectors<uint8_t>(d, in, out, integer);
    case DType::kUint16:
      return ConvertVectors<uint16_t>(d, in, out, integer);
    default:  // bool
      return ConvertVectors<uint8_t>(
          d, in, out, [&](auto v) HWY_ATTR { return hn::Min(integer(v), hn::Set(d, 1)); });
  }
}

// For float32 and the integers of four or eight bytes.
void WideToDouble(DType dtype, const std::byte* in, std::span<double> out) {
  const Doubles d;
  const auto promote = [&](auto v) HWY_ATTR { return hn::PromoteTo(d, v); };
  const auto round = [&](auto v) HWY_ATTR { return hn::ConvertTo(d, v); };
  switch (dtype) {
    case DType::kInt32:
      return ConvertVectors<int32_t>(d, in, out, promote);
    case DType::kUint32:
      return ConvertVectors<uint32_t>(d, in, out, promote);
    case DType::kInt64:
      return ConvertVectors<int64_t>(d, in, out, round);
    case DType::kUint64:
      return ConvertVectors<uint64_t>(d, in, out, round);
    default:
      return ConvertVectors<float>(d, in, out, promote);
  }
}

}  // namespace
}  // namespace outfeed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace outfeed {
namespace {

template <typename In>
void RoundToFloat(const std::byte* in, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    In value;
    std::memcpy(&value, in + i * sizeof(In), sizeof(In));
    out[i] = static_cast<float>(value);
  }
}

}  // namespace

HWY_EXPORT(NarrowToFloat);
HWY_EXPORT(WideToDouble);

bool FitsFloat(DType dtype) { return dtype == DType::kFloat32 || ElementBytes(dtype) <= 2; }

void ConvertElements(DType dtype, std::span<const std::byte> bytes, std::span<float> out) {
  if (out.empty()) return;
  switch (dtype) {
    case DType::kFloat32:
      std::memcpy(out.data(), bytes.data(), out.size_bytes());
      return;
    case DType::kFloat64:
      return RoundToFloat<double>(bytes.data(), out);
    case DType::kInt32:
      return RoundToFloat<int32_t>(bytes.data(), out);
    case DType::kUint32:
      return RoundToFloat<uint32_t>(bytes.data(), out);
    case DType::kInt64:
      return RoundToFloat<int64_t>(bytes.data(), out);
    case DType::kUint64:
      return RoundToFloat<uint64_t>(bytes.data(), out);
    default:
      return HWY_DYNAMIC_DISPATCH(NarrowToFloat)(dtype, bytes.data(), out);
  }
}

void ConvertElements(DType dtype, std::span<const std::byte> bytes, std::span<double> out) {
  if (out.empty()) return;
  const size_t width = ElementBytes(dtype);
  if (dtype == DType::kFloat64) {
    std::memcpy(out.data(), bytes.data(), out.size_bytes());
  } else if (width > 2) {
    HWY_DYNAMIC_DISPATCH(WideToDouble)(dtype, bytes.data(), out);
  } else {
    std::array<float, 1024> buffer;
    for (size_t i = 0; i < out.size(); i += buffer.size()) {
      const std::span floats(buffer.data(), std::min(buffer.size(), out.size() - i));
      ConvertElements(dtype, bytes.subspan(i * width), floats);
      ConvertElements(DType::kFloat32, std::as_bytes(floats), out.subspan(i, floats.size()));
    }
  }
}

}  // namespace outfeed
#endif  // HWY_ONCE
