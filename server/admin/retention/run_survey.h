#ifndef OUTFEED_SERVER_ADMIN_RETENTION_RUN_SURVEY_H_
#define OUTFEED_SERVER_ADMIN_RETENTION_RUN_SURVEY_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace outfeed {

class Catalog;

// All the runs of one name, with those that are deleted and not yet purged.
struct SurveyedRun {
  std::string id;
  std::string name;
  absl::Time updated;
  // If not, a writer may be running, or hold more in its spool.
  bool all_writers_ended = false;
  // With the raw tensors, and without what is about to be sealed, decoded or collected.
  uint64_t bytes = 0;
  uint64_t raw_tensor_bytes = 0;
  // All of them are.
  bool deleted = false;
  // One of them has just been purged, and `bytes` may still count it.
  bool shrinking = false;
  // Unless this is empty, only its id and name are known.
  std::string damage;
};

// Finds how large and how old the runs are. It remembers the sizes of those that have long been
// quiet. Any thread may call it.
class RunSurvey {
 public:
  explicit RunSurvey(Catalog& catalog) : catalog_(catalog) {}

  // The least recently updated first. It ends early if `check_live` fails.
  absl::StatusOr<std::vector<SurveyedRun>> All(const std::function<absl::Status()>& check_live);

  // NOT_FOUND if it has been purged.
  absl::StatusOr<SurveyedRun> One(const std::string& run_id);

 private:
  struct Settled {
    absl::Time changed;
    uint64_t bytes = 0;
  };

  Catalog& catalog_;
  absl::Mutex mutex_;
  // Without raw tensors.
  absl::flat_hash_map<std::string, Settled> settled_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_RETENTION_RUN_SURVEY_H_
