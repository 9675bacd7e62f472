// Makes the records of an event file, which TensorBoard reads.

#ifndef OUTFEED_FORMATS_LOGS_EVENT_WRITER_H_
#define OUTFEED_FORMATS_LOGS_EVENT_WRITER_H_

#include <string>
#include <string_view>

#include "formats/logs/log_sink.h"

namespace outfeed::logs {

// What a file begins with.
void AppendFirstEvent(int64_t time_ms, std::string& file);

// TensorBoard knows only float32, to which the value is rounded.
void AppendScalarEvent(const Stamp& stamp, std::string_view name, double value, std::string& file);

void AppendHistogramEvent(const Stamp& stamp, std::string_view name, const TensorSummary& summary,
                          std::string& file);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_EVENT_WRITER_H_
