// Lossless compression of columns.

#ifndef OUTFEED_SERVER_SERIES_KINDS_COLUMNS_H_
#define OUTFEED_SERVER_SERIES_KINDS_COLUMNS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "server/store/bytes.h"

namespace outfeed {

// Bytes, compressed with zstd if that is worth the time to undo it.
void PutBlock(std::string_view bytes, std::string& out);
// The result lies in `in` or in `scratch`.
std::string_view ReadBlock(ByteReader& in, std::string& scratch);

// Integers as the differences between neighbours. Evenly spaced ones take a few bytes in all.
void PutIntegers(std::span<const int64_t> integers, std::string& out);
void ReadIntegers(ByteReader& in, std::span<int64_t> integers);

// Doubles, bit for bit, with one block for each byte position: the signs and exponents compress,
// and noisy low bytes cost no time. Doubles that are all float32 values take half the blocks.
void PutDoubles(std::span<const double> values, std::string& out);
void ReadDoubles(ByteReader& in, std::span<double> values);

// Whether a round trip through float32 keeps every bit.
bool FitsFloat(double value);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_KINDS_COLUMNS_H_
