#ifndef OUTFEED_SERVER_METRICS_EXPOSITION_H_
#define OUTFEED_SERVER_METRICS_EXPOSITION_H_

#include <string>

namespace outfeed::metrics {

// Every series of metrics.h, in Prometheus's text format.
std::string Exposition();

}  // namespace outfeed::metrics

#endif  // OUTFEED_SERVER_METRICS_EXPOSITION_H_
