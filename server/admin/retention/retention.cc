#include "server/admin/retention/retention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/pattern.h"
#include "formats/text/quote.h"
#include "server/base/log.h"
#include "server/base/metrics.h"
#include "server/runs/catalog.h"
#include "server/runs/run_config.h"
#include "server/series/sealer.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// A writer that has not ended may only be cut off, and deleting its run would discard its spool.
constexpr absl::Duration kWaitForSilentWriters = absl::Hours(24);
// The silence may have been this server's own, so writers get time to come back to it. So does
// someone who has restored a backup for the sake of an expired run.
constexpr uint32_t kDefaultStartDelaySeconds = 600;
constexpr double kDefaultMinAgeDays = 1;

// A pass reads about every run, so the more there are, the rarer it is.
constexpr int kRestPerWork = 30;
constexpr absl::Duration kShortestRest = absl::Seconds(2);
constexpr absl::Duration kLongestRest = absl::Minutes(15);

const metrics::Counter kDeletedRuns("outfeed_retention_deleted_runs_total",
                                    "Runs that retention has deleted.");

absl::Status CheckLimit(std::string_view name, bool given, double value) {
  if (!given || (value > 0 && std::isfinite(value))) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "retention.", name, " is ", value, ", but must be above 0; leave it out for no limit"));
}

}  // namespace

absl::Status CheckRetention(const config::Retention& policy) {
  absl::Status status =
      CheckLimit("max_age_days", policy.has_max_age_days(), policy.max_age_days());
  status.Update(CheckLimit("raw_tensor_max_age_days", policy.has_raw_tensor_max_age_days(),
                           policy.raw_tensor_max_age_days()));
  status.Update(CheckLimit("max_bytes", policy.has_max_bytes(), policy.max_bytes()));
  if (!(policy.min_age_days() >= 0)) {
    status.Update(absl::InvalidArgumentError("retention.min_age_days must be 0 or more"));
  }
  return status;
}

Retention::Retention(config::Retention policy, Catalog& catalog, RunSurvey& survey, Sealer& sealer)
    : policy_(std::move(policy)),
      catalog_(catalog),
      survey_(survey),
      sealer_(sealer),
      begins_(catalog.Now() + absl::Seconds(policy_.has_start_delay_seconds()
                                                ? policy_.start_delay_seconds()
                                                : kDefaultStartDelaySeconds)) {}

void Retention::Start() {
  if (!policy_.has_max_age_days() && !policy_.has_raw_tensor_max_age_days() &&
      !policy_.has_max_bytes()) {
    return;
  }
  const auto apply = [this, reported = absl::Status()]() mutable {
    const absl::Time began = catalog_.Now();
    const absl::Status status = Apply();
    if (std::exchange(reported, status) != status && !status.ok() && !absl::IsCancelled(status)) {
      LogError(absl::StrCat("retention failed, and will try again: ", status.message()));
    }
    applying_.set_interval(
        std::clamp((catalog_.Now() - began) * kRestPerWork, kShortestRest, kLongestRest) *
        absl::Uniform(absl::BitGen(), 0.75, 1.0));
  };
  applying_.Start("retention", catalog_.clock(), absl::ZeroDuration(), apply);
}

absl::Status Retention::Apply() {
  if (catalog_.Now() < begins_) return absl::OkStatus();
  const auto check_live = [this] {
    return applying_.stopping() ? absl::CancelledError() : absl::OkStatus();
  };
  OUTFEED_ASSIGN_OR_RETURN(std::vector<SurveyedRun> runs, survey_.All(check_live));
  uint64_t total = 0;
  for (const SurveyedRun& run : runs) total += run.bytes;

  for (SurveyedRun& run : runs) {
    OUTFEED_RETURN_IF_ERROR(check_live());
    if (policy_.has_max_age_days() && IsOlder(run, policy_.max_age_days())) {
      OUTFEED_RETURN_IF_ERROR(Delete(run, "max_age_days", total));
    }
    if (policy_.has_raw_tensor_max_age_days() && IsOlder(run, policy_.raw_tensor_max_age_days())) {
      OUTFEED_RETURN_IF_ERROR(DropRawTensors(run, "raw_tensor_max_age_days", total));
    }
  }
  if (!policy_.has_max_bytes()) return absl::OkStatus();
  const uint64_t limit = policy_.max_bytes();
  const double min_age = policy_.has_min_age_days() ? policy_.min_age_days() : kDefaultMinAgeDays;
  std::vector<SurveyedRun*> deletable;
  uint64_t deletable_bytes = 0;
  for (auto run = runs.begin(); run != runs.end() && total > limit; ++run) {
    OUTFEED_RETURN_IF_ERROR(check_live());
    OUTFEED_ASSIGN_OR_RETURN(const bool kept, IsKept(*run));
    OUTFEED_RETURN_IF_ERROR(DropRawTensors(*run, "max_bytes", total));
    if (kept || !IsOlder(*run, min_age)) continue;
    deletable.push_back(&*run);
    deletable_bytes += run->bytes;
  }
  // One runaway job must not cost every other run for a limit that would still be passed.
  const bool out_of_reach = total - deletable_bytes > limit;
  if (!std::exchange(out_of_reach_, out_of_reach) && out_of_reach) {
    LogWarning(absl::StrFormat(
        "the runs that are kept, recent or running take %d bytes, past retention.max_bytes; "
        "deleting all the others would not help, so none is deleted",
        total - deletable_bytes));
  }
  for (SurveyedRun* run : deletable) {
    if (out_of_reach || total <= limit) break;
    OUTFEED_RETURN_IF_ERROR(check_live());
    OUTFEED_RETURN_IF_ERROR(Delete(*run, "max_bytes", total));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Retention::IsKept(const SurveyedRun& run) const {
  if (MatchesAny(keep_runs_, run.name)) return true;
  if (policy_.keep_tags().empty()) return false;
  const absl::StatusOr<Lineage> lineage = catalog_.ReadLineage(run.id);
  if (absl::IsNotFound(lineage.status())) return false;
  OUTFEED_RETURN_IF_ERROR(lineage.status());
  // The runs of a name are kept or deleted together.
  for (size_t i = 0; i < lineage->run_count(); ++i) {
    OUTFEED_ASSIGN_OR_RETURN(const RunConfigs configs,
                             ReadConfigs(catalog_.store(), lineage->Run(i)));
    const auto& tags = configs.run.tags();
    if (std::ranges::find_first_of(tags, policy_.keep_tags()) != tags.end()) return true;
  }
  return false;
}

bool Retention::IsOlder(const SurveyedRun& run, double days) const {
  const absl::Duration age = catalog_.Now() - run.updated;
  return age >= absl::Hours(24) * days && (run.all_writers_ended || age >= kWaitForSilentWriters);
}

absl::Status Retention::DropRawTensors(SurveyedRun& run, const char* limit, uint64_t& total_bytes) {
  if (run.raw_tensor_bytes == 0) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(const bool kept, IsKept(run));
  if (kept) return absl::OkStatus();
  Store& store = catalog_.store();
  store.PrepareToFreeSpace();
  OUTFEED_RETURN_IF_ERROR(
      store.Delete(RunPartition(run.id), std::array{KeyRange::WithPrefix(Key(kRawTensorTag))}));
  LogInfo(absl::StrCat("dropped the raw tensors of ", Quoted(run.name), ", by retention.", limit));
  total_bytes -= run.raw_tensor_bytes;
  run.bytes -= std::exchange(run.raw_tensor_bytes, 0);
  return absl::OkStatus();
}

absl::Status Retention::Delete(SurveyedRun& run, const char* limit, uint64_t& total_bytes) {
  if (run.bytes == 0) return absl::OkStatus();
  // The survey took a while, and the run may have been resumed, renamed or deleted meanwhile.
  const absl::StatusOr<SurveyedRun> present = survey_.One(run.id);
  absl::Status status = present.status();
  if (present.ok()) {
    OUTFEED_ASSIGN_OR_RETURN(const bool kept, IsKept(*present));
    if (kept || present->updated != run.updated) return absl::OkStatus();
    // As of when it was last heard from. A job that has started since, and has yet to reach a
    // server, then begins a new run, where it would be refused and would discard its spool.
    Catalog back_then(catalog_.store(), [&run] { return run.updated + absl::Microseconds(1); });
    status = sealer_.DeleteRun(back_then, run.id);
  }
  if (status.ok()) {
    kDeletedRuns.Add();
    LogInfo(absl::StrCat("deleted the run ", Quoted(run.name), ", by retention.", limit));
  } else if (!absl::IsNotFound(status)) {
    return status;
  }
  total_bytes -= std::exchange(run.bytes, 0);
  run.raw_tensor_bytes = 0;
  return absl::OkStatus();
}

}  // namespace outfeed
