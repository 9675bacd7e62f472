#ifndef OUTFEED_SERVER_SERVICES_RUN_SERIES_H_
#define OUTFEED_SERVER_SERVICES_RUN_SERIES_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "server/base/exposition.h"
#include "server/base/reloadable.h"

namespace outfeed {

struct QueryParts;

namespace metrics {

struct RunSeriesOptions {
  // Scalar names that match one of these are shown, and under the cap those of earlier ones first.
  // * stands for any text and ? for one character.
  std::vector<std::string> patterns = {"loss", "*loss*", "*Loss*"};
  // The most values in one scrape, which the runs share evenly, and also the most runs.
  size_t max_values = 1000;
};

// Shows the latest values of those runs that are running, among the ids that `connected` gives.
// `options`, and what `parts` refers to, must outlive the result.
RunExposition ExposeRuns(const QueryParts& parts,
                         std::function<std::vector<std::string>()> connected,
                         const Reloadable<RunSeriesOptions>& options);

}  // namespace metrics
}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_RUN_SERIES_H_
