#ifndef OUTFEED_SERVER_INGEST_SERIES_LIMIT_H_
#define OUTFEED_SERVER_INGEST_SERIES_LIMIT_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "outfeed/v1/batch.pb.h"
#include "outfeed/v1/writer.pb.h"
#include "server/store/store.h"

namespace outfeed {

// Holds each run to so many names, over all its writers and all servers. A job that puts the step
// into a name would otherwise grow until no query of its run could finish. Any thread may call it.
class SeriesLimit {
 public:
  static constexpr size_t kDefaultMaxNames = 100'000;

  // What was taken out of a batch.
  struct Excess {
    v1::Tally removed;
    // Empty if nothing was.
    std::string reason;
    // If something was: the batch as it came.
    std::optional<v1::Batch> whole;
  };

  SeriesLimit(Store& store, size_t max_names) : store_(store), max_names_(max_names) {}

  // A run that has more keeps them.
  void set_max_names(size_t max_names) { max_names_ = max_names; }

  // Gives the run those names of a checked batch that it has room for, first come first served,
  // and takes the records of the others out of the batch. It blocks only if a name is new.
  absl::StatusOr<Excess> Enforce(const std::string& run_id, v1::Batch& batch);

  // For when some of the run's writers are deleted: a name counts again once it is logged again.
  absl::Status StartOver(const std::string& run_id);

 private:
  struct Names;
  using Cache = absl::flat_hash_map<std::string, std::shared_ptr<Names>>;

  // For each name, whether it is refused. Empty if none is.
  absl::StatusOr<std::vector<bool>> Admit(const std::string& run_id, const v1::Batch& batch);
  std::shared_ptr<Names> NamesOf(const std::string& run_id);
  void Weigh(size_t names);

  Store& store_;
  std::atomic<size_t> max_names_;
  absl::Mutex mutex_;
  // A run moves to `recent_` when it is used. When that is heavy it takes the place of `older_`.
  Cache recent_ ABSL_GUARDED_BY(mutex_);
  Cache older_ ABSL_GUARDED_BY(mutex_);
  size_t recent_weight_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_SERIES_LIMIT_H_
