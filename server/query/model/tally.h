#ifndef OUTFEED_SERVER_QUERY_MODEL_TALLY_H_
#define OUTFEED_SERVER_QUERY_MODEL_TALLY_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <vector>

#include "server/query/model/plain_model.h"
#include "tensor/histogram.h"

namespace outfeed {

// Of some entries' values, in arithmetic wide enough that nothing overflows.
struct Tally {
  explicit Tally(const std::vector<const PlainModel::Entry*>& entries) {
    for (const PlainModel::Entry* entry : entries) {
      for (const double value : entry->values) {
        ++count;
        nans += std::isnan(value) ? 1 : 0;
        infs += std::isinf(value) ? 1 : 0;
        if (!std::isfinite(value)) {
          non_finite_sum += value;
          continue;
        }
        min = std::fmin(min, value);
        max = std::fmax(max, value);
        scale = std::max<long double>(scale, std::abs(value));
        sum += static_cast<long double>(value) * entry->count;
        weight += entry->count;
        if (value > 0) ++positive_bins[BinOf(value)];
      }
    }
  }

  uint64_t count = 0, nans = 0, infs = 0;
  double min = NAN, max = NAN, non_finite_sum = 0;
  long double sum = 0, weight = 0, scale = 0;
  std::map<int32_t, uint64_t> positive_bins;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_MODEL_TALLY_H_
