#ifndef OUTFEED_SERVER_BASE_PROCESS_METRICS_H_
#define OUTFEED_SERVER_BASE_PROCESS_METRICS_H_

namespace outfeed::metrics {

// Brings the process_ series, which Prometheus expects of every program, up to date. For one
// thread at a time.
void MeasureProcess();

}  // namespace outfeed::metrics

#endif  // OUTFEED_SERVER_BASE_PROCESS_METRICS_H_
