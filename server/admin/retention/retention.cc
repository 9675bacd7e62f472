#include "server/admin/retention/retention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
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
#include "server/store/embedded_store.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// A writer that has not ended may only be cut off, and purging its run would discard its spool.
constexpr absl::Duration kWaitForSilentWriters = absl::Hours(24);
// The silence may have been this server's own, so writers get time to come back to it. So does
// someone who has restored a backup for the sake of an expired run.
constexpr uint32_t kDefaultStartDelaySeconds = 600;
constexpr double kDefaultMinAgeDays = 1;
constexpr double kMaxDeletedDays = 36'500;

// A pass reads about every run, so the more there are, the rarer it is.
constexpr int kRestPerWork = 30;
constexpr absl::Duration kShortestRest = absl::Seconds(2);
constexpr absl::Duration kLongestRest = absl::Minutes(15);

// Deleted runs go once less than this many reserves are free, which is twice what batches need.
constexpr uint64_t kReservesKeptFree = 3;
constexpr absl::Duration kDiskInterval = absl::Seconds(1);
// In which the space of a purge comes back.
constexpr absl::Duration kReclaimTime = absl::Seconds(3);

const metrics::Counter kDeletedRuns("outfeed_retention_deleted_runs_total",
                                    "Runs that retention has deleted.");

absl::Status CheckLimit(std::string_view name, bool given, double value) {
  if (!given || (value > 0 && std::isfinite(value))) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "retention.", name, " is ", value, ", but must be above 0; leave it out for no limit"));
}

std::string ProjectOf(const SurveyedRun& run) { return run.name.substr(0, run.name.find('/')); }

// The projects divide `limit` equally, and the larger ones divide what the smaller leave.
uint64_t ShareOf(uint64_t limit, const std::map<std::string, uint64_t>& projects) {
  std::vector<uint64_t> sizes;
  sizes.reserve(projects.size());
  for (const auto& [project, bytes] : projects) sizes.push_back(bytes);
  std::ranges::sort(sizes);
  for (size_t i = 0; i < sizes.size(); limit -= sizes[i++]) {
    const uint64_t share = limit / (sizes.size() - i);
    if (sizes[i] > share) return share;
  }
  return UINT64_MAX;
}

void ReportFailure(const absl::Status& status, absl::Status& reported) {
  if (std::exchange(reported, status) != status && !status.ok() && !absl::IsCancelled(status)) {
    LogError(absl::StrCat("retention failed, and will try again: ", status.message()));
  }
}

}  // namespace

absl::Status CheckRetention(const config::Retention& policy) {
  absl::Status status =
      CheckLimit("max_age_days", policy.has_max_age_days(), policy.max_age_days());
  status.Update(CheckLimit("raw_tensor_max_age_days", policy.has_raw_tensor_max_age_days(),
                           policy.raw_tensor_max_age_days()));
  if (policy.has_deleted_max_age_days() &&
      !(policy.deleted_max_age_days() >= 0 && policy.deleted_max_age_days() <= kMaxDeletedDays)) {
    status.Update(absl::InvalidArgumentError(
        absl::StrCat("retention.deleted_max_age_days must be from 0 to ", kMaxDeletedDays)));
  }
  status.Update(CheckLimit("max_bytes", policy.has_max_bytes(), policy.max_bytes()));
  if (!(policy.min_age_days() >= 0)) {
    status.Update(absl::InvalidArgumentError("retention.min_age_days must be 0 or more"));
  }
  return status;
}

Retention::Retention(config::Retention policy, Catalog& catalog, RunSurvey& survey,
                     DeletedRuns& deleted)
    : policy_(std::move(policy)),
      catalog_(catalog),
      survey_(survey),
      deleted_(deleted),
      begins_(catalog.Now() + absl::Seconds(policy_.has_start_delay_seconds()
                                                ? policy_.start_delay_seconds()
                                                : kDefaultStartDelaySeconds)) {
  deleted_.set_max_age(policy_.has_deleted_max_age_days()
                           ? absl::Hours(24) * policy_.deleted_max_age_days()
                           : DeletedRuns::kDefaultMaxAge);
}

void Retention::Start() {
  const auto apply = [this, reported = absl::Status()]() mutable {
    const absl::Time began = catalog_.Now();
    ReportFailure(Apply(), reported);
    applying_.set_interval(
        std::clamp((catalog_.Now() - began) * kRestPerWork, kShortestRest, kLongestRest) *
        absl::Uniform(absl::BitGen(), 0.75, 1.0));
  };
  applying_.Start("retention", catalog_.clock(), absl::ZeroDuration(), apply);
  const auto make_room = [this, reported = absl::Status()]() mutable {
    const absl::StatusOr<bool> purged = MakeRoom();
    ReportFailure(purged.status(), reported);
    making_room_.set_interval(purged.value_or(true) ? kReclaimTime : kDiskInterval);
  };
  making_room_.Start("making-room", catalog_.clock(), absl::ZeroDuration(), make_room);
}

absl::Status Retention::CheckLive() const {
  return applying_.stopping() || making_room_.stopping() ? absl::CancelledError()
                                                         : absl::OkStatus();
}

absl::Status Retention::PassOver(std::string_view what, absl::Status status) {
  if (!absl::IsDataLoss(status)) return status;
  absl::MutexLock lock(mutex_);
  if (damaged_.emplace(what).second) {
    LogError(absl::StrCat("retention passes over the run ", Quoted(what), ": ", status.message()));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Retention::MakeRoom() {
  auto* store = dynamic_cast<EmbeddedStore*>(&catalog_.store());
  if (store == nullptr) return false;
  const EmbeddedStore::Space space = store->space();
  uint64_t wanted = kReservesKeptFree * space.reserve_bytes;
  wanted -= std::min(wanted, space.free_bytes);
  // A quota does not show as a lack of free space.
  if (wanted == 0 && absl::IsResourceExhausted(store->CheckWritable()))
    wanted = space.reserve_bytes;
  if (wanted == 0) return false;

  bool purged = false;
  OUTFEED_ASSIGN_OR_RETURN(const auto markers, ListDeletionMarkers(*store));
  for (auto marker = markers.begin(); marker != markers.end() && wanted > 0; ++marker) {
    OUTFEED_RETURN_IF_ERROR(CheckLive());
    const auto purge = [&]() -> absl::Status {
      OUTFEED_ASSIGN_OR_RETURN(const std::optional<DeletedRun> run, deleted_.Read(*marker));
      if (!run.has_value()) return deleted_.Settle(*marker);
      // This counts the other runs of its name too. If more is needed, the next look finds that.
      const uint64_t bytes = survey_.One(marker->run_id).value_or(SurveyedRun()).bytes;
      OUTFEED_RETURN_IF_ERROR(Purge(*run, "since the disk runs low"));
      wanted -= std::min(wanted, bytes);
      purged = true;
      return absl::OkStatus();
    };
    OUTFEED_RETURN_IF_ERROR(PassOver(marker->run_id, purge()));
  }
  return purged;
}

absl::Status Retention::Apply() {
  if (catalog_.Now() < begins_) return absl::OkStatus();
  // Before the survey, so that none that another server purges meanwhile is taken to hold room.
  OUTFEED_ASSIGN_OR_RETURN(std::vector<DeletedRun> deleted, Expire());
  if (!policy_.has_max_age_days() && !policy_.has_raw_tensor_max_age_days() &&
      !policy_.has_max_bytes()) {
    return absl::OkStatus();
  }
  OUTFEED_ASSIGN_OR_RETURN(std::vector<SurveyedRun> runs,
                           survey_.All([this] { return CheckLive(); }));
  for (SurveyedRun& run : runs) {
    OUTFEED_RETURN_IF_ERROR(CheckLive());
    // Too little is the safe guess.
    if (run.shrinking) run.bytes = run.raw_tensor_bytes = 0;
    if (run.deleted) continue;
    OUTFEED_RETURN_IF_ERROR(PassOver(
        run.name, run.damage.empty() ? ApplyAges(run, deleted) : absl::DataLossError(run.damage)));
  }
  return policy_.has_max_bytes() ? ApplySize(runs, deleted) : absl::OkStatus();
}

absl::StatusOr<std::vector<DeletedRun>> Retention::Expire() {
  std::vector<DeletedRun> kept;
  const auto expire = [&](const DeletionMarker& marker) -> absl::Status {
    OUTFEED_ASSIGN_OR_RETURN(std::optional<DeletedRun> run, deleted_.Read(marker));
    if (!run.has_value()) return deleted_.Settle(marker);
    if (catalog_.Now() - run->time() >= deleted_.max_age()) {
      return Purge(*run, "by retention.deleted_max_age_days");
    }
    kept.push_back(*std::move(run));
    return absl::OkStatus();
  };
  OUTFEED_ASSIGN_OR_RETURN(const auto markers, ListDeletionMarkers(catalog_.store()));
  for (const DeletionMarker& marker : markers) {
    OUTFEED_RETURN_IF_ERROR(CheckLive());
    OUTFEED_RETURN_IF_ERROR(PassOver(marker.run_id, expire(marker)));
  }
  return kept;
}

absl::Status Retention::ApplyAges(SurveyedRun& run, std::vector<DeletedRun>& deleted) {
  if (policy_.has_max_age_days() && IsOlder(run, policy_.max_age_days())) {
    OUTFEED_ASSIGN_OR_RETURN(std::optional<DeletedRun> made, Delete(run, "max_age_days"));
    if (made.has_value()) deleted.push_back(*std::move(made));
  }
  if (run.deleted || !policy_.has_raw_tensor_max_age_days() ||
      !IsOlder(run, policy_.raw_tensor_max_age_days())) {
    return absl::OkStatus();
  }
  return DropRawTensors(run, "raw_tensor_max_age_days");
}

absl::Status Retention::ApplySize(std::vector<SurveyedRun>& runs,
                                  const std::vector<DeletedRun>& deleted) {
  const uint64_t limit = policy_.max_bytes();
  uint64_t total = 0;
  std::map<std::string_view, SurveyedRun*> by_id;
  std::map<std::string, uint64_t> projects;
  for (SurveyedRun& run : runs) {
    total += run.bytes;
    projects[ProjectOf(run)] += run.bytes;
    by_id[run.id] = &run;
  }
  const uint64_t share = ShareOf(limit, projects);
  for (auto gone = deleted.begin(); gone != deleted.end() && total > limit; ++gone) {
    OUTFEED_RETURN_IF_ERROR(CheckLive());
    const auto found = by_id.find(gone->marker.run_id);
    if (found == by_id.end() || projects[ProjectOf(*found->second)] <= share) continue;
    OUTFEED_RETURN_IF_ERROR(PassOver(gone->name, Purge(*gone, "by retention.max_bytes")));
    // With the other runs of its name, which count again once they have stopped shrinking.
    projects[ProjectOf(*found->second)] -= found->second->bytes;
    total -= std::exchange(found->second->bytes, 0);
  }

  // Those that were deleted during this pass are left to the next.
  for (const SurveyedRun& run : runs) {
    uint64_t& project = projects[ProjectOf(run)];
    if (!run.deleted || project <= share) continue;
    project -= run.bytes;
    total -= run.bytes;
  }
  std::erase_if(runs, [](const SurveyedRun& run) { return run.deleted || run.bytes == 0; });
  const auto take_from = [&](SurveyedRun& run, absl::FunctionRef<absl::Status()> take) {
    uint64_t& project = projects[ProjectOf(run)];
    if (total <= limit || project <= share) return absl::OkStatus();
    OUTFEED_RETURN_IF_ERROR(CheckLive());
    const uint64_t before = run.bytes;
    OUTFEED_RETURN_IF_ERROR(PassOver(run.name, take()));
    const uint64_t freed = before - (run.deleted ? 0 : run.bytes);
    project -= freed;
    total -= freed;
    return absl::OkStatus();
  };
  for (SurveyedRun& run : runs) {
    OUTFEED_RETURN_IF_ERROR(take_from(run, [&] { return DropRawTensors(run, "max_bytes"); }));
  }

  const double min_age = policy_.has_min_age_days() ? policy_.min_age_days() : kDefaultMinAgeDays;
  std::vector<SurveyedRun*> deletable;
  uint64_t spared_bytes = total;
  for (auto run = runs.begin(); run != runs.end() && total > limit; ++run) {
    OUTFEED_RETURN_IF_ERROR(CheckLive());
    if (!IsOlder(*run, min_age)) continue;
    const absl::StatusOr<bool> kept = IsKept(*run);
    OUTFEED_RETURN_IF_ERROR(PassOver(run->name, kept.status()));
    if (kept.value_or(true)) continue;
    deletable.push_back(&*run);
    spared_bytes -= run->bytes;
  }
  // One runaway job must not cost every other run for a limit that would still be passed.
  const bool out_of_reach = spared_bytes > limit;
  if (!std::exchange(out_of_reach_, out_of_reach) && out_of_reach) {
    LogWarning(absl::StrFormat(
        "the runs that are kept, recent or running take %d bytes, past retention.max_bytes; "
        "deleting all the others would not help, so none is deleted",
        spared_bytes));
  }
  if (out_of_reach) return absl::OkStatus();
  for (SurveyedRun* run : deletable) {
    OUTFEED_RETURN_IF_ERROR(take_from(*run, [&]() -> absl::Status {
      OUTFEED_ASSIGN_OR_RETURN(const std::optional<DeletedRun> made, Delete(*run, "max_bytes"));
      return made.has_value() ? Purge(*made, "by retention.max_bytes") : absl::OkStatus();
    }));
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

absl::Status Retention::DropRawTensors(SurveyedRun& run, const char* limit) {
  if (run.raw_tensor_bytes == 0) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(const bool kept, IsKept(run));
  if (kept) return absl::OkStatus();
  Store& store = catalog_.store();
  store.PrepareToFreeSpace();
  OUTFEED_RETURN_IF_ERROR(
      store.Delete(RunPartition(run.id), std::array{KeyRange::WithPrefix(Key(kRawTensorTag))}));
  LogInfo(absl::StrCat("dropped the raw tensors of ", Quoted(run.name), ", by retention.", limit));
  run.bytes -= std::exchange(run.raw_tensor_bytes, 0);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<DeletedRun>> Retention::Delete(SurveyedRun& run, const char* limit) {
  // The survey took a while, and the run may have been resumed, renamed or deleted meanwhile.
  const absl::StatusOr<SurveyedRun> present = survey_.One(run.id);
  absl::StatusOr<DeletedRun> made;
  if (present.ok()) {
    OUTFEED_ASSIGN_OR_RETURN(const bool kept, IsKept(*present));
    if (kept || present->updated != run.updated) return std::nullopt;
    // As of when it was last heard from. A job that has started since, and has yet to reach a
    // server, then begins a new run.
    made = deleted_.DeleteAll(run.id, run.updated + absl::Microseconds(1));
  } else {
    made = present.status();
  }
  if (!made.ok() && !absl::IsNotFound(made.status())) return made.status();
  run.deleted = true;
  if (!made.ok()) return std::nullopt;
  kDeletedRuns.Add();
  LogInfo(absl::StrCat("deleted the run ", Quoted(run.name), ", by retention.", limit));
  return *std::move(made);
}

absl::Status Retention::Purge(const DeletedRun& run, std::string_view cause) {
  absl::Status status = deleted_.Purge(run.marker);
  if (status.ok()) {
    LogInfo(absl::StrCat(
        run.import_id.empty() ? "purged the deleted run " : "purged an undone import into ",
        Quoted(run.name), ", ", cause));
  }
  // It has been brought back meanwhile.
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace outfeed
