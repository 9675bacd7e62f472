#include "tensor/reference.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>

namespace outfeed::reference {
namespace {

using Quad = __float128;

constexpr long double kNan = std::numeric_limits<long double>::quiet_NaN();
constexpr long double kInf = std::numeric_limits<long double>::infinity();

int Bits(DType dtype) { return 8 * static_cast<int>(ElementBytes(dtype)); }

bool IsSignedInteger(DType dtype) { return DTypeName(dtype).starts_with("int"); }

int FractionBits(DType dtype) {
  constexpr int kByDType[] = {0, 52, 23, 10, 7, 3, 2};
  return kByDType[static_cast<int>(dtype)];
}

long double DecodeFloat(DType dtype, uint64_t bits) {
  const int fraction_bits = FractionBits(dtype);
  const int top_exponent = (1 << (Bits(dtype) - 1 - fraction_bits)) - 1;
  const uint64_t one = uint64_t{1} << fraction_bits;
  const uint64_t fraction = bits % one;
  const int exponent = static_cast<int>(bits >> fraction_bits) & top_exponent;
  const long double sign = bits >> (Bits(dtype) - 1) != 0 ? -1 : 1;
  if (exponent == top_exponent) {
    if (dtype != DType::kFloat8E4m3fn) return fraction == 0 ? sign * kInf : kNan;
    if (fraction == one - 1) return kNan;
  }
  return std::ldexp(sign * (exponent == 0 ? fraction : one + fraction),
                    std::max(exponent, 1) - top_exponent / 2 - fraction_bits);
}

uint64_t EncodeFloat(DType dtype, long double value) {
  const int fraction_bits = FractionBits(dtype);
  const uint64_t sign_bit = uint64_t{1} << (Bits(dtype) - 1);
  const uint64_t sign = std::signbit(value) ? sign_bit : 0;
  const uint64_t top_exponent = (sign_bit - 1) >> fraction_bits;
  if (std::isnan(value) || (std::isinf(value) && dtype == DType::kFloat8E4m3fn))
    return sign_bit - 1;
  if (std::isinf(value)) return sign | top_exponent << fraction_bits;
  if (value == 0) return sign;
  const long double magnitude = std::min<long double>(std::abs(value), LargestValue(dtype));
  const int lowest = 1 - static_cast<int>(top_exponent / 2);
  const int exponent = std::max(std::ilogb(magnitude), lowest);
  const auto significand = static_cast<uint64_t>(std::ldexp(magnitude, fraction_bits - exponent));
  return sign | ((static_cast<uint64_t>(exponent - lowest) << fraction_bits) + significand);
}

uint64_t EncodeInteger(DType dtype, long double value) {
  if (!std::isfinite(value)) return 0;
  if (dtype == DType::kBool) return value > 0 ? 1 : 0;
  if (!IsSignedInteger(dtype)) {
    return static_cast<uint64_t>(std::clamp(value, 0.0L, std::ldexp(1.0L, Bits(dtype)) - 1));
  }
  const long double limit = std::ldexp(1.0L, Bits(dtype) - 1);
  return static_cast<int64_t>(std::clamp(value, -limit, limit - 1));
}

std::vector<HistogramBin> Side(std::span<const long double> finite, int sign) {
  std::map<int32_t, uint64_t> counts;
  for (const long double value : finite) {
    const double magnitude = sign * static_cast<double>(value);
    if (magnitude <= 0) continue;
    int exponent = 0;
    const double fraction = 2 * std::frexp(magnitude, &exponent) - 1;
    ++counts[32 * (exponent - 1) + static_cast<int>(32 * fraction)];
  }
  std::vector<HistogramBin> side;
  side.reserve(counts.size());
  for (const auto& [index, count] : counts) side.push_back({index, count});
  return side;
}

}  // namespace

std::vector<DType> AllDTypes() {
  std::vector<DType> dtypes;
  for (int number = 1; DTypeFromNumber(number).ok(); ++number) {
    dtypes.push_back(*DTypeFromNumber(number));
  }
  return dtypes;
}

std::vector<long double> Decode(DType dtype, std::span<const std::byte> bytes) {
  std::vector<long double> values;
  for (size_t i = 0; i < bytes.size(); i += ElementBytes(dtype)) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i], ElementBytes(dtype));
    if (IsFloat(dtype)) {
      values.push_back(DecodeFloat(dtype, bits));
    } else if (IsSignedInteger(dtype) && bits >> (Bits(dtype) - 1) != 0) {
      values.push_back(bits - std::ldexp(1.0L, Bits(dtype)));
    } else {
      values.push_back(dtype == DType::kBool ? std::min<uint64_t>(bits, 1) : bits);
    }
  }
  return values;
}

std::vector<std::byte> Encode(DType dtype, std::span<const long double> values) {
  const size_t width = ElementBytes(dtype);
  std::vector<std::byte> bytes(values.size() * width);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits =
        IsFloat(dtype) ? EncodeFloat(dtype, values[i]) : EncodeInteger(dtype, values[i]);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return bytes;
}

TensorSummary Summarize(std::span<const long double> values) {
  TensorSummary summary{.count = values.size()};
  std::vector<long double> finite;
  for (const long double value : values) {
    if (std::isnan(value)) ++summary.nan_count;
    if (value == kInf) ++summary.pos_inf_count;
    if (value == -kInf) ++summary.neg_inf_count;
    if (value == 0) ++summary.zero_count;
    if (std::isfinite(value)) finite.push_back(value);
  }
  if (finite.empty()) return summary;
  Quad sum = 0;
  for (const Quad value : finite) sum += value;
  const Quad mean = sum / finite.size();
  Quad squares = 0;
  for (const Quad value : finite) squares += (value - mean) * (value - mean);
  summary.mean = static_cast<double>(mean);
  summary.std = static_cast<double>(std::sqrt(static_cast<long double>(squares / finite.size())));
  summary.min = static_cast<double>(std::ranges::min(finite));
  summary.max = static_cast<double>(std::ranges::max(finite));
  summary.histogram = {.negative = Side(finite, -1), .positive = Side(finite, 1)};
  return summary;
}

}  // namespace outfeed::reference
