#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "formats/text/pattern.h"
#include "formats/text/quote.h"
#include "outfeed/v1/run.pb.h"
#include "server/base/log.h"
#include "server/ingest/run_watch.h"
#include "server/query/queries.h"
#include "server/runs/config_json.h"
#include "server/runs/gaps.h"
#include "server/runs/run_config.h"
#include "server/runs/run_status.h"
#include "server/runs/writer_status.h"
#include "server/services/services.h"

namespace outfeed {
namespace {

constexpr uint32_t kMaxPageSize = 1000;
// With large configs, a page ends early so that it fits the 4 MiB that gRPC clients take by
// default.
constexpr size_t kPageBytes = 2 << 20;

v1::Run Describe(const RunView& view, const RunStatus& status,
                 const storage::ConfigRecord& config) {
  v1::Run run;
  run.set_id(view.number == 0 ? view.id : absl::StrCat(view.id, "~", view.number));
  run.set_name(view.name);
  run.set_state(status.state);
  run.set_config_json(ConfigJson(config));
  *run.mutable_tags() = config.tags();
  run.set_created_time_ms(absl::ToUnixMillis(view.created));
  run.set_updated_time_ms(absl::ToUnixMillis(status.updated));
  run.set_attempt_count(view.attempts.size());
  if (view.stop.has_value()) *run.mutable_stop() = *view.stop;
  return run;
}

bool Matches(const v1::ListRunsRequest& request, const storage::ConfigRecord& config) {
  const auto tagged = [&](const std::string& tag) {
    return std::ranges::count(config.tags(), tag);
  };
  const auto has = [&](const auto& entry) { return ConfigHas(config, entry.first, entry.second); };
  return std::ranges::all_of(request.tags(), tagged) &&
         std::all_of(request.config().begin(), request.config().end(), has);
}

// Without reading its runs: whether the pattern may match the name, with or without a number.
bool MayMatch(const Pattern& pattern, const std::string& name) {
  return pattern.text().find('~') != std::string_view::npos || pattern.Matches(name) ||
         pattern.Matches(name + "~1");
}

absl::StatusOr<std::optional<v1::Run>> DescribeIfMatching(Catalog& catalog,
                                                          const v1::ListRunsRequest& request,
                                                          const Pattern& pattern,
                                                          const RunView& view) {
  if (!pattern.Matches(view.name)) return std::nullopt;
  const RunStatus status = StatusOf(view, catalog.Now());
  if (!request.states().empty() && std::ranges::count(request.states(), status.state) == 0) {
    return std::nullopt;
  }
  OUTFEED_ASSIGN_OR_RETURN(const RunConfigs configs, ReadConfigs(catalog.store(), view));
  if (!Matches(request, configs.run)) return std::nullopt;
  return Describe(view, status, configs.run);
}

// A page token is a name that has been listed, or a name and how many of its runs have been.
struct PageStart {
  explicit PageStart(std::string_view token) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(token, '\n');
    name = after = parts.first;
    if (name.empty() || !absl::SimpleAtoi(parts.second, &listed)) return;
    // What comes just before the name, since no name has this byte.
    --after.back();
    after += '\xff';
  }

  std::string name;
  size_t listed = 0;
  std::string after;
};

// It reads only the projects that `grant` covers, so not even a page token tells of another.
absl::StatusOr<std::vector<Catalog::Entry>> ListCovered(Catalog& catalog, const Grant& grant,
                                                        const v1::ListRunsRequest& request,
                                                        std::string_view after, size_t limit) {
  if (!request.project().empty()) {
    OUTFEED_RETURN_IF_ERROR(grant.CheckCovers(request.project()));
    return catalog.List(request.project() + "/", after, limit);
  }
  if (grant.covers_all_projects()) return catalog.List("", after, limit);
  std::set<std::string> prefixes;
  for (const std::string& project : grant.projects) prefixes.insert(project + "/");
  std::vector<Catalog::Entry> entries;
  for (const std::string& prefix : prefixes) {
    if (entries.size() == limit) break;
    OUTFEED_ASSIGN_OR_RETURN(const auto more, catalog.List(prefix, after, limit - entries.size()));
    entries.insert(entries.end(), more.begin(), more.end());
  }
  return entries;
}

absl::Status ListRuns(const QueryParts& parts, const Call& call, const v1::ListRunsRequest& request,
                      v1::ListRunsResponse& response) {
  Catalog& catalog = parts.catalog;
  OUTFEED_RETURN_IF_ERROR(CheckPattern(request.name_pattern()));
  const size_t size =
      request.page_size() == 0 ? kMaxPageSize : std::min(request.page_size(), kMaxPageSize);
  const Pattern pattern(request.name_pattern().empty() ? "*" : request.name_pattern());
  const PageStart start(request.page_token());
  OUTFEED_ASSIGN_OR_RETURN(const auto entries,
                           ListCovered(catalog, call.grant(), request, start.after, size + 1));
  size_t bytes = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string& name = entries[i].name;
    if (i == size) {
      response.set_next_page_token(entries[i - 1].name);
      break;
    }
    if (!MayMatch(pattern, name)) continue;
    const absl::StatusOr<Lineage> lineage = catalog.ReadLineage(entries[i].run_id);
    if (absl::IsNotFound(lineage.status())) continue;
    OUTFEED_RETURN_IF_ERROR(lineage.status());
    if (lineage->record().name() != name || lineage->record().hidden_us() != 0) continue;
    for (size_t k = name == start.name ? start.listed : 0; k < lineage->run_count(); ++k) {
      OUTFEED_RETURN_IF_ERROR(call.CheckLive());
      OUTFEED_ASSIGN_OR_RETURN(auto run,
                               DescribeIfMatching(catalog, request, pattern, lineage->Run(k)));
      if (!run.has_value()) continue;
      bytes += run->ByteSizeLong();
      if (std::cmp_equal(response.runs_size(), size) ||
          (bytes > kPageBytes && !response.runs().empty())) {
        response.set_next_page_token(absl::StrCat(name, "\n", k));
        return absl::OkStatus();
      }
      *response.add_runs() = *std::move(run);
    }
  }
  return absl::OkStatus();
}

// Adds the run's attempts, by id. One that is there already is replaced only by the run's last,
// which no other run shows whole.
void DescribeAttempts(const RunView& view, RunStatus status, const RunConfigs& configs,
                      std::map<std::string, v1::Attempt>& attempts) {
  storage::ConfigRecord resumed;
  for (size_t i = 0; i < status.attempts.size(); ++i) {
    v1::Attempt& attempt = status.attempts[i];
    attempt.set_run(view.name);
    attempt.set_config_json(ConfigJson(configs.attempts[i]));
    for (v1::ConfigChange& change : ConfigChanges(resumed, configs.attempts[i])) {
      *attempt.add_config_changes() = std::move(change);
    }
    if (view.attempts[i].supersedes) MergeConfig(configs.attempts[i], resumed);
    const std::string& id = view.attempts[i].id;
    if (i + 1 == status.attempts.size() || !attempts.contains(id))
      attempts[id] = std::move(attempt);
  }
}

absl::Status GetRun(const QueryParts& parts, const Call& call, const v1::GetRunRequest& request,
                    v1::GetRunResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(auto found, parts.catalog.Find(request.run()));
  const Lineage& lineage = found.first;
  const Scope scope(parts, call, std::move(found.second));
  const RunView& view = scope.run();
  const absl::Time now = parts.catalog.Now();
  OUTFEED_ASSIGN_OR_RETURN(const RunConfigs configs, ReadConfigs(scope.store(), view));
  const RunStatus status = StatusOf(view, now);
  *response.mutable_run() = Describe(view, status, configs.run);

  std::map<std::string, v1::Attempt> attempts;
  DescribeAttempts(view, status, configs, attempts);
  for (size_t i = 1; i < lineage.run_count() && view.number == 0; ++i) {
    OUTFEED_RETURN_IF_ERROR(call.CheckLive());
    const RunView earlier = lineage.Run(i);
    OUTFEED_ASSIGN_OR_RETURN(const RunConfigs its_configs, ReadConfigs(scope.store(), earlier));
    DescribeAttempts(earlier, StatusOf(earlier, now), its_configs, attempts);
  }
  std::string last_config;
  for (const std::string& id : lineage.AttemptIds()) {
    const auto listed = attempts.find(id);
    if (listed == attempts.end()) continue;
    v1::Attempt& attempt = *response.add_attempts() = std::move(listed->second);
    if (std::exchange(last_config, attempt.config_json()) == attempt.config_json()) {
      attempt.clear_config_json();
    }
  }

  OUTFEED_ASSIGN_OR_RETURN(const RunCounts counts, CountRun(scope));
  response.set_superseded_count(counts.superseded);
  response.set_pending_evaluations(counts.pending_evaluations);
  return ReadGaps(scope.store(), view, response);
}

absl::Status StopRun(const ServiceParts& parts, const Call&, const v1::StopRunRequest& request,
                     v1::StopRunResponse&) {
  Catalog& catalog = parts.catalog;
  if (request.reason().size() > kMaxMessageBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the reason has ", request.reason().size(),
                                                   " bytes, past the limit of ", kMaxMessageBytes));
  }
  OUTFEED_ASSIGN_OR_RETURN(const RunView run, catalog.View(request.run()));
  // A run is listed a moment before its first writer is, and a stop holds only for known writers.
  if (run.writers.empty() && !request.clear()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no job has joined the run ", Quoted(run.name), " yet, so none was stopped; try again"));
  }
  std::optional<std::string> reason;
  if (!request.clear()) reason = request.reason().empty() ? "stopped by hand" : request.reason();
  OUTFEED_RETURN_IF_ERROR(catalog.SetStop(run, reason));
  parts.streams.watch.Refresh(run.id);
  return absl::OkStatus();
}

absl::Status RenameRun(const QueryParts& parts, const Call&, const v1::RenameRunRequest& request,
                       v1::RenameRunResponse&) {
  return parts.catalog.Rename(request.run(), request.new_name());
}

absl::Status PurgeNow(const ServiceParts& parts, const DeletedRun& deleted) {
  const absl::Status purged = parts.deleted.Purge(deleted.marker);
  parts.streams.watch.Refresh(deleted.marker.run_id);
  if (purged.ok()) LogInfo(absl::StrCat("purged the deleted run ", Quoted(deleted.name)));
  // Never ABORTED, for which DeleteRun would be done again, to the next run of the name.
  return absl::IsAborted(purged) ? absl::DataLossError(purged.message()) : purged;
}

absl::Status DeleteRun(const ServiceParts& parts, const Call&, const v1::DeleteRunRequest& request,
                       v1::DeleteRunResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const DeletedRun deleted, parts.deleted.Delete(request.run()));
  LogInfo(absl::StrCat("deleted the run ", Quoted(deleted.name)));
  // Without this, the limit only goes on counting the deleted names.
  parts.streams.ingest.series_limit.StartOver(deleted.marker.run_id).IgnoreError();
  if (request.purge()) return PurgeNow(parts, deleted);
  parts.streams.watch.Refresh(deleted.marker.run_id);
  *response.mutable_deleted() = parts.deleted.Describe(deleted);
  return absl::OkStatus();
}

// A page token is the time and the run id of the first that is not listed.
absl::Status ListDeletedRuns(const ServiceParts& parts, const Call& call,
                             const v1::ListDeletedRunsRequest& request,
                             v1::ListDeletedRunsResponse& response) {
  const std::string& project = request.project();
  if (!project.empty()) OUTFEED_RETURN_IF_ERROR(call.grant().CheckCovers(project));
  const std::pair<std::string, std::string> token = absl::StrSplit(request.page_token(), '-');
  DeletionMarker start = {.run_id = token.second};
  if (!request.page_token().empty() && !absl::SimpleAtoi(token.first, &start.time_us)) {
    return absl::InvalidArgumentError("the page token is not one that this listing gave");
  }
  OUTFEED_ASSIGN_OR_RETURN(const auto markers,
                           ListDeletionMarkers(parts.catalog.store(), start.time_us));
  for (const DeletionMarker& marker : markers) {
    OUTFEED_RETURN_IF_ERROR(call.CheckLive());
    if (marker < start) continue;
    const auto read = parts.deleted.Read(marker);
    // Not even its name is known.
    if (absl::IsDataLoss(read.status())) continue;
    OUTFEED_ASSIGN_OR_RETURN(const std::optional<DeletedRun> deleted, read);
    if (!deleted.has_value() || !call.grant().Covers(deleted->name) ||
        (!project.empty() && !deleted->name.starts_with(project + "/"))) {
      continue;
    }
    if (std::cmp_equal(response.runs_size(), kMaxPageSize)) {
      response.set_next_page_token(absl::StrCat(marker.time_us, "-", marker.run_id));
      break;
    }
    *response.add_runs() = parts.deleted.Describe(*deleted);
  }
  return absl::OkStatus();
}

absl::Status UndeleteRun(const ServiceParts& parts, const Call& call,
                         const v1::UndeleteRunRequest& request, v1::UndeleteRunResponse& response) {
  if (!request.new_name().empty()) {
    OUTFEED_RETURN_IF_ERROR(call.grant().CheckCovers(request.new_name()));
  }
  OUTFEED_ASSIGN_OR_RETURN(const DeletedRun deleted,
                           parts.deleted.Find(request.run(), request.id()));
  OUTFEED_ASSIGN_OR_RETURN(*response.mutable_run(),
                           parts.deleted.Undelete(deleted, request.new_name()));
  LogInfo(absl::StrCat("brought back the run ", Quoted(response.run())));
  parts.streams.watch.Refresh(deleted.marker.run_id);
  return absl::OkStatus();
}

absl::Status PurgeDeletedRun(const ServiceParts& parts, const Call&,
                             const v1::PurgeRunRequest& request, v1::PurgeRunResponse&) {
  OUTFEED_ASSIGN_OR_RETURN(const DeletedRun deleted,
                           parts.deleted.Find(request.run(), request.id()));
  return PurgeNow(parts, deleted);
}

}  // namespace

void AddRunMethods(const ServiceParts& parts, MethodTable& table) {
  table.Add(parts.read_pool, parts, ListRuns).OnOwnProjects(Role::kRead);
  table.Add(parts.read_pool, parts, GetRun).OnRuns(Role::kRead);
  table.Add(parts.write_pool, parts, StopRun).OnRuns(Role::kWrite);
  table.Add(parts.write_pool, parts, RenameRun).OnRuns(Role::kWrite, {"run", "new_name"});
  table.Add(parts.write_pool, parts, DeleteRun).OnRuns(Role::kAdmin);
  table.Add(parts.read_pool, parts, ListDeletedRuns).OnOwnProjects(Role::kRead);
  table.Add(parts.write_pool, parts, UndeleteRun).OnRuns(Role::kAdmin);
  table.Add(parts.write_pool, parts, PurgeDeletedRun).OnRuns(Role::kAdmin);
}

}  // namespace outfeed
