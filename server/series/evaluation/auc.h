#ifndef OUTFEED_SERVER_SERIES_EVALUATION_AUC_H_
#define OUTFEED_SERVER_SERIES_EVALUATION_AUC_H_

#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/series/evaluation/part_store.h"

namespace outfeed {

// The chance that a positive sample scores above a negative one, a tie counting half. NaN if a
// score is, or if either class is missing.
double AreaUnderRoc(std::vector<double> positives, std::vector<double> negatives);

// Remembers the areas of recent sets of parts, since each takes a sort of all its scores and a
// chart asks for every step's again. Any thread may call it.
class AucCache {
 public:
  absl::StatusOr<double> AreaOf(Store& store, const RunView& run,
                                std::span<const Part* const> parts);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, double> areas_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_EVALUATION_AUC_H_
