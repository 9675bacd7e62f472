#ifndef OUTFEED_SERVER_ADMIN_RETENTION_RETENTION_H_
#define OUTFEED_SERVER_ADMIN_RETENTION_RETENTION_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "formats/text/pattern.h"
#include "server/admin/retention/deleted_runs.h"
#include "server/admin/retention/policy.pb.h"
#include "server/admin/retention/run_survey.h"
#include "server/base/periodic_task.h"

namespace outfeed {

absl::Status CheckRetention(const config::Retention& policy);

// Keeps the store within a policy and its disk. Servers that share a store need no agreement: each
// takes the same things in the same order, and counts as freed what another took first, so together
// they delete no more than one would.
class Retention {
 public:
  Retention(config::Retention policy, Catalog& catalog, RunSurvey& survey, DeletedRuns& deleted);

  // Does the next two in the background from now on.
  void Start();

  // Applies the policy once, to all but damaged runs. One thread at a time may call it.
  absl::Status Apply();

  // Purges the oldest deleted runs if the disk runs low, and says whether it did.
  absl::StatusOr<bool> MakeRoom();

 private:
  absl::Status CheckLive() const;
  // Takes damage for success, and names it in the log once.
  absl::Status PassOver(std::string_view what, absl::Status status);

  // Purges those that have expired, and returns the others, oldest first.
  absl::StatusOr<std::vector<DeletedRun>> Expire();
  absl::Status ApplyAges(SurveyedRun& run, std::vector<DeletedRun>& deleted);
  absl::Status ApplySize(std::vector<SurveyedRun>& runs, const std::vector<DeletedRun>& deleted);

  absl::StatusOr<bool> IsKept(const SurveyedRun& run) const;
  bool IsOlder(const SurveyedRun& run, double days) const;

  // Unless the run is spared, these two note in it what they have done.
  absl::Status DropRawTensors(SurveyedRun& run, const char* limit);
  absl::StatusOr<std::optional<DeletedRun>> Delete(SurveyedRun& run, const char* limit);
  absl::Status Purge(const DeletedRun& run, std::string_view cause);

  const config::Retention policy_;
  const std::vector<Pattern> keep_runs_{policy_.keep_runs().begin(), policy_.keep_runs().end()};
  Catalog& catalog_;
  RunSurvey& survey_;
  DeletedRuns& deleted_;
  const absl::Time begins_;
  bool out_of_reach_ = false;
  absl::Mutex mutex_;
  absl::flat_hash_set<std::string> damaged_ ABSL_GUARDED_BY(mutex_);
  PeriodicTask applying_;
  PeriodicTask making_room_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_RETENTION_RETENTION_H_
