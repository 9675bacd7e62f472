// Where records lie in step, time, epoch and batch number.

#ifndef OUTFEED_SERVER_SERIES_KINDS_EXTENT_H_
#define OUTFEED_SERVER_SERIES_KINDS_EXTENT_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

#include "server/store/bytes.h"

namespace outfeed {

inline constexpr int64_t kNoEpoch = -1;

// The position of one record.
struct Stamp {
  int64_t step = 0;
  int64_t time_ms = 0;
  int64_t epoch = kNoEpoch;
  int64_t batch = 0;

  bool operator==(const Stamp&) const = default;
};

// Both ends are included. It starts empty.
struct Interval {
  static constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

  int64_t low = kMax;
  int64_t high = kMin;

  bool empty() const { return low > high; }
  bool Contains(const Interval& other) const { return low <= other.low && other.high <= high; }
  Interval Intersection(const Interval& other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  void Add(const Interval& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
  }
};

struct Box {
  Interval step;
  Interval time_ms;
  Interval epoch;
  Interval batch;

  static Box Everything() {
    constexpr Interval kAll = {Interval::kMin, Interval::kMax};
    return {kAll, kAll, kAll, kAll};
  }
  static constexpr Box Of(const Stamp& s) {
    return {{s.step, s.step}, {s.time_ms, s.time_ms}, {s.epoch, s.epoch}, {s.batch, s.batch}};
  }

  bool Contains(const Box& other) const {
    return step.Contains(other.step) && time_ms.Contains(other.time_ms) &&
           epoch.Contains(other.epoch) && batch.Contains(other.batch);
  }
  bool Contains(const Stamp& stamp) const { return Contains(Of(stamp)); }
  bool Intersects(const Box& other) const {
    return !step.Intersection(other.step).empty() && !time_ms.Intersection(other.time_ms).empty() &&
           !epoch.Intersection(other.epoch).empty() && !batch.Intersection(other.batch).empty();
  }
};

inline constexpr Interval Box::* kBoxAxes[] = {&Box::step, &Box::time_ms, &Box::epoch, &Box::batch};

// The smallest box around some records, and their number.
struct Extent : Box {
  uint64_t count = 0;

  void Add(const Stamp& stamp) { Add(Extent{Of(stamp), 1}); }
  void Add(const Extent& other) {
    step.Add(other.step);
    time_ms.Add(other.time_ms);
    epoch.Add(other.epoch);
    batch.Add(other.batch);
    count += other.count;
  }

  // Written relative to `previous`, since neighbours are close.
  void Encode(const Box& previous, std::string& out) const {
    PutVarint(count, out);
    for (const auto axis : kBoxAxes) {
      PutSigned(WrappingMinus((this->*axis).low, (previous.*axis).high), out);
      PutVarint(WrappingMinus((this->*axis).high, (this->*axis).low), out);
    }
  }
  static Extent Decode(const Box& previous, ByteReader& in) {
    Extent extent;
    extent.count = in.Varint();
    for (const auto axis : kBoxAxes) {
      Interval& interval = extent.*axis;
      interval.low = WrappingPlus((previous.*axis).high, in.Signed());
      interval.high = WrappingPlus(interval.low, in.Varint());
      if (interval.empty()) in.Fail();
    }
    return extent;
  }
};

// What the first extent of a list is written relative to.
inline constexpr Box kOrigin = Box::Of({});

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_KINDS_EXTENT_H_
