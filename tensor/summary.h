#ifndef OUTFEED_TENSOR_SUMMARY_H_
#define OUTFEED_TENSOR_SUMMARY_H_

#include <cstdint>
#include <limits>

#include "absl/status/status.h"
#include "tensor/histogram.h"

namespace outfeed {

// What is kept of a tensor. The default is the summary of no values.
struct TensorSummary {
  // All values seen, non-finite ones included.
  uint64_t count = 0;
  uint64_t nan_count = 0;
  uint64_t pos_inf_count = 0;
  uint64_t neg_inf_count = 0;
  uint64_t zero_count = 0;

  // Of the finite values, and NaN when there are none. `std` is the population's; it is kept in
  // place of the variance, which overflows first.
  double mean = std::numeric_limits<double>::quiet_NaN();
  double std = std::numeric_limits<double>::quiet_NaN();
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = std::numeric_limits<double>::quiet_NaN();

  // Empty in a summary of the moments alone.
  Histogram histogram;

  uint64_t finite_count() const { return count - nan_count - pos_inf_count - neg_inf_count; }

  // Whether the histogram accounts for every finite value.
  bool HasHistogram() const;

  // Makes this the summary of both sets of values: counts, extremes and histograms exactly, moments
  // to rounding. If either lacks its histogram, so does the result.
  void Merge(const TensorSummary& other);

  // The finite value of rank floor(q * (n - 1)), within 2%, for q in [0, 1]; the ends are exact.
  // NaN without a finite value or a histogram.
  double Quantile(double q) const;

  // Checks that a summary made elsewhere is consistent, so that the methods above can be trusted.
  absl::Status Validate() const;
};

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_SUMMARY_H_
