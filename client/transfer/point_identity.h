// What makes two records of a series the same, besides their step.

#ifndef OUTFEED_CLIENT_TRANSFER_POINT_IDENTITY_H_
#define OUTFEED_CLIENT_TRANSFER_POINT_IDENTITY_H_

#include <bit>
#include <cmath>
#include <cstdint>

#include "formats/logs/log_sink.h"

namespace outfeed {

// Programs that save a file again keep neither a NaN's bits nor the sign of a zero.
inline uint64_t ContentOf(double value) {
  return std::isnan(value) ? UINT64_MAX : std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
}

// For a given `seed` no two words give the same, so points that differ only in their value never
// pass for each other. It is the last step of SplitMix64.
inline uint64_t Mix(uint64_t seed, uint64_t word) {
  word += seed * 0x9e3779b97f4a7c15 + 1;
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

inline uint64_t ContentOf(const logs::LoggedTensor& tensor) {
  uint64_t content = tensor.summary.count;
  for (const double part : {tensor.summary.mean, tensor.summary.min, tensor.summary.max}) {
    content = Mix(content, ContentOf(part));
  }
  return content;
}

inline uint64_t FingerprintOf(const logs::Stamp& stamp, uint64_t content) {
  return Mix(Mix(Mix(Mix(0, stamp.rank), stamp.epoch), stamp.count), content);
}

// A tensor record has no count.
inline logs::Stamp WithoutCount(logs::Stamp stamp) {
  stamp.count = 1;
  return stamp;
}

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_POINT_IDENTITY_H_
