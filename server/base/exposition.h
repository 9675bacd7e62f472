#ifndef OUTFEED_SERVER_BASE_EXPOSITION_H_
#define OUTFEED_SERVER_BASE_EXPOSITION_H_

#include <functional>
#include <string>
#include <string_view>

namespace outfeed::metrics {

// Every series of metrics.h, in Prometheus's text format.
std::string Exposition();

// Gives the series of one project's running jobs in that format, or of all if `project` is empty.
// Any thread may call it, and it blocks.
using RunExposition = std::function<std::string(std::string_view project)>;

}  // namespace outfeed::metrics

#endif  // OUTFEED_SERVER_BASE_EXPOSITION_H_
