#include "server/series/kinds/columns.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "zstd.h"

namespace outfeed {
namespace {

constexpr size_t kMinBytesToCompress = 32;
constexpr uint64_t kMaxBlockBytes = 256 << 20;

ZSTD_CCtx* Compressor() {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  return context.get();
}

ZSTD_DCtx* Decompressor() {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  return context.get();
}

template <typename Float, typename Bits>
void PutPlanes(std::span<const double> values, std::string& out) {
  const size_t size = values.size();
  std::vector<char> planes(size * sizeof(Bits));
  char* const bytes = planes.data();
  for (size_t i = 0; i < size; ++i) {
    const auto bits = std::bit_cast<Bits>(static_cast<Float>(values[i]));
    for (size_t plane = 0; plane < sizeof(Bits); ++plane) {
      bytes[plane * size + i] = static_cast<char>(bits >> (8 * plane));
    }
  }
  out += static_cast<char>(sizeof(Bits));
  for (size_t plane = 0; plane < sizeof(Bits); ++plane) PutBlock({bytes + plane * size, size}, out);
}

template <typename Float, typename Bits>
void ReadPlanes(ByteReader& in, std::span<double> values) {
  std::string scratch[sizeof(Bits)];
  std::string_view planes[sizeof(Bits)];
  for (size_t plane = 0; plane < sizeof(Bits); ++plane) {
    planes[plane] = ReadBlock(in, scratch[plane]);
    if (planes[plane].size() != values.size()) return in.Fail();
  }
  for (size_t i = 0; i < values.size(); ++i) {
    Bits bits = 0;
#pragma GCC unroll 8
    for (size_t plane = 0; plane < sizeof(Bits); ++plane) {
      bits |= static_cast<Bits>(static_cast<uint8_t>(planes[plane][i])) << (8 * plane);
    }
    values[i] = std::bit_cast<Float>(bits);
  }
}

}  // namespace

void PutBlock(std::string_view bytes, std::string& out) {
  if (bytes.size() >= kMinBytesToCompress) {
    std::string packed(ZSTD_compressBound(bytes.size()), '\0');
    const size_t size = ZSTD_compressCCtx(Compressor(), packed.data(), packed.size(), bytes.data(),
                                          bytes.size(), /*compressionLevel=*/1);
    if (!ZSTD_isError(size) && size < bytes.size() - bytes.size() / 32) {
      PutVarint(bytes.size(), out);
      return PutSized({packed.data(), size}, out);
    }
  }
  PutVarint(0, out);
  PutSized(bytes, out);
}

std::string_view ReadBlock(ByteReader& in, std::string& scratch) {
  const uint64_t size = in.Varint();
  const std::string_view stored = in.Sized();
  if (size == 0) return stored;
  if (size <= kMaxBlockBytes && ZSTD_getFrameContentSize(stored.data(), stored.size()) == size) {
    scratch.resize(size);
    if (ZSTD_decompressDCtx(Decompressor(), scratch.data(), size, stored.data(), stored.size()) ==
        size) {
      return scratch;
    }
  }
  in.Fail();
  return {};
}

// The first integer; the smallest difference; then what each difference exceeds that by, unless
// none does.
void PutIntegers(std::span<const int64_t> integers, std::string& out) {
  if (integers.empty()) return;
  int64_t least = integers.size() > 1 ? WrappingMinus(integers[1], integers[0]) : 0;
  int64_t most = least;
  for (size_t i = 2; i < integers.size(); ++i) {
    const int64_t difference = WrappingMinus(integers[i], integers[i - 1]);
    least = std::min(least, difference);
    most = std::max(most, difference);
  }
  std::string excesses;
  for (size_t i = 1; least != most && i < integers.size(); ++i) {
    PutVarint(WrappingMinus(WrappingMinus(integers[i], integers[i - 1]), least), excesses);
  }
  PutSigned(integers[0], out);
  PutSigned(least, out);
  PutBlock(excesses, out);
}

void ReadIntegers(ByteReader& in, std::span<int64_t> integers) {
  if (integers.empty()) return;
  int64_t integer = integers[0] = in.Signed();
  const int64_t least = in.Signed();
  std::string scratch;
  ByteReader excesses(ReadBlock(in, scratch));
  const bool even = excesses.done();
  for (int64_t& next : integers.subspan(1)) {
    next = integer = WrappingPlus(integer, even ? least : WrappingPlus(least, excesses.Varint()));
  }
  if (!excesses.ok() || !excesses.done()) in.Fail();
}

bool FitsFloat(double value) {
  if (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max()) return false;
  const double narrowed = static_cast<float>(value);
  return std::bit_cast<uint64_t>(narrowed) == std::bit_cast<uint64_t>(value);
}

void PutDoubles(std::span<const double> values, std::string& out) {
  if (std::ranges::all_of(values, FitsFloat)) return PutPlanes<float, uint32_t>(values, out);
  PutPlanes<double, uint64_t>(values, out);
}

void ReadDoubles(ByteReader& in, std::span<double> values) {
  const auto width = in.Fixed<uint8_t>();
  if (width == sizeof(float)) return ReadPlanes<float, uint32_t>(in, values);
  if (width == sizeof(double)) return ReadPlanes<double, uint64_t>(in, values);
  in.Fail();
}

}  // namespace outfeed
