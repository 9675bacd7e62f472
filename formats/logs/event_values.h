// Converts between the values of event files and Outfeed's.

#ifndef OUTFEED_FORMATS_LOGS_EVENT_VALUES_H_
#define OUTFEED_FORMATS_LOGS_EVENT_VALUES_H_

#include <optional>
#include <string>

#include "formats/logs/event.pb.h"
#include "tensor/summary.h"

namespace outfeed::logs {

// These three give nothing for a value that is not of the form that it should have.
std::optional<double> ScalarOf(const tfevents::Tensor& tensor);

// The count, the extremes and the moments are the histogram's own. Within a bucket, values are
// taken to be spread evenly.
std::optional<TensorSummary> SummaryOf(const tfevents::Histogram& histogram);

// Of rows of lower edge, upper edge and count, as Keras writes. The moments are estimated too.
std::optional<TensorSummary> SummaryOf(const tfevents::Tensor& buckets);

// As JSON.
std::string JsonOf(const tfevents::HParam::Value& value);

// Of the finite values. Without bins, they all lie in one bucket.
void ToHistogram(const TensorSummary& summary, tfevents::Histogram& histogram);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_EVENT_VALUES_H_
