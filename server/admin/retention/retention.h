#ifndef OUTFEED_SERVER_ADMIN_RETENTION_RETENTION_H_
#define OUTFEED_SERVER_ADMIN_RETENTION_RETENTION_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "formats/text/pattern.h"
#include "server/admin/retention/policy.pb.h"
#include "server/admin/retention/run_survey.h"
#include "server/base/periodic_task.h"

namespace outfeed {

class Catalog;
class Sealer;

absl::Status CheckRetention(const config::Retention& policy);

// Keeps the store within a policy. Servers that share a store need no agreement: each takes the
// same things in the same order, and counts as freed what another took first, so together they
// delete no more than one would.
class Retention {
 public:
  Retention(config::Retention policy, Catalog& catalog, RunSurvey& survey, Sealer& sealer);

  // Applies the policy in the background from now on, if it has a limit.
  void Start();

  // Applies it once. One thread at a time may call it.
  absl::Status Apply();

 private:
  absl::StatusOr<bool> IsKept(const SurveyedRun& run) const;
  bool IsOlder(const SurveyedRun& run, double days) const;

  // Unless the run is spared, these take what they free off its sizes and off `total_bytes`.
  absl::Status DropRawTensors(SurveyedRun& run, const char* limit, uint64_t& total_bytes);
  absl::Status Delete(SurveyedRun& run, const char* limit, uint64_t& total_bytes);

  const config::Retention policy_;
  const std::vector<Pattern> keep_runs_{policy_.keep_runs().begin(), policy_.keep_runs().end()};
  Catalog& catalog_;
  RunSurvey& survey_;
  Sealer& sealer_;
  const absl::Time begins_;
  bool out_of_reach_ = false;
  PeriodicTask applying_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_RETENTION_RETENTION_H_
