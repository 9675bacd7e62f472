#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "outfeed/v1/run.pb.h"
#include "server/ingest/run_watch.h"
#include "server/log/log.h"
#include "server/query/queries.h"
#include "server/runs/run_config.h"
#include "server/runs/user_text.h"
#include "server/runs/writer_status.h"
#include "server/series/sealer.h"
#include "server/services/retry.h"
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
  run.set_id(view.id);
  run.set_name(view.name);
  run.set_state(status.state);
  run.set_config_json(ConfigJson(config));
  *run.mutable_tags() = config.tags();
  run.set_created_time_ms(absl::ToUnixMillis(view.created));
  run.set_updated_time_ms(absl::ToUnixMillis(status.updated));
  run.set_attempt_count(view.attempts.size());
  if (view.stop_reason.has_value()) run.mutable_stop()->set_reason(*view.stop_reason);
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

absl::StatusOr<std::optional<v1::Run>> DescribeIfMatching(Catalog& catalog,
                                                          const v1::ListRunsRequest& request,
                                                          const Catalog::Entry& entry) {
  if (!request.name_pattern().empty() && !MatchesPattern(request.name_pattern(), entry.name)) {
    return std::nullopt;
  }
  OUTFEED_ASSIGN_OR_RETURN(const auto config, ReadConfig(catalog.store(), entry.run_id));
  if (!Matches(request, config)) return std::nullopt;
  const absl::StatusOr<RunView> view = catalog.ViewById(entry.run_id);
  if (absl::IsNotFound(view.status()) || (view.ok() && view->name != entry.name)) {
    return std::nullopt;
  }
  OUTFEED_RETURN_IF_ERROR(view.status());
  OUTFEED_ASSIGN_OR_RETURN(const auto status, ReadRunStatus(catalog.store(), *view, catalog.Now()));
  if (!request.states().empty() && std::ranges::count(request.states(), status.state) == 0) {
    return std::nullopt;
  }
  return Describe(*view, status, config);
}

// It reads only the projects that `grant` covers, so not even a page token tells of another.
absl::StatusOr<std::vector<Catalog::Entry>> ListCovered(Catalog& catalog, const Grant& grant,
                                                        const v1::ListRunsRequest& request,
                                                        size_t limit) {
  if (!request.project().empty()) {
    OUTFEED_RETURN_IF_ERROR(grant.CheckCovers(request.project()));
    return catalog.List(request.project() + "/", request.page_token(), limit);
  }
  if (grant.covers_all_projects()) return catalog.List("", request.page_token(), limit);
  std::set<std::string> prefixes;
  for (const std::string& project : grant.projects) prefixes.insert(project + "/");
  std::vector<Catalog::Entry> entries;
  for (const std::string& prefix : prefixes) {
    if (entries.size() == limit) break;
    OUTFEED_ASSIGN_OR_RETURN(const auto more,
                             catalog.List(prefix, request.page_token(), limit - entries.size()));
    entries.insert(entries.end(), more.begin(), more.end());
  }
  return entries;
}

absl::Status ListRuns(Catalog& catalog, const Call& call, const v1::ListRunsRequest& request,
                      v1::ListRunsResponse& response) {
  OUTFEED_RETURN_IF_ERROR(CheckPattern(request.name_pattern()));
  const size_t size =
      request.page_size() == 0 ? kMaxPageSize : std::min(request.page_size(), kMaxPageSize);
  OUTFEED_ASSIGN_OR_RETURN(const auto entries,
                           ListCovered(catalog, call.grant(), request, size + 1));
  size_t bytes = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i == size || bytes > kPageBytes) {
      response.set_next_page_token(entries[i - 1].name);
      break;
    }
    OUTFEED_RETURN_IF_ERROR(call.CheckLive());
    OUTFEED_ASSIGN_OR_RETURN(auto run, DescribeIfMatching(catalog, request, entries[i]));
    if (!run.has_value()) continue;
    bytes += run->ByteSizeLong();
    *response.add_runs() = *std::move(run);
  }
  return absl::OkStatus();
}

absl::Status GetRun(const QueryParts& parts, const Call& call, const v1::GetRunRequest& request,
                    v1::GetRunResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope, Scope::Open(parts, call, request.run()));
  const RunView& view = scope.run();
  OUTFEED_ASSIGN_OR_RETURN(const auto config, ReadConfig(scope.store(), view.id));
  OUTFEED_ASSIGN_OR_RETURN(auto status, ReadRunStatus(scope.store(), view, parts.catalog.Now()));
  OUTFEED_ASSIGN_OR_RETURN(const RunCounts counts, CountRun(scope));
  *response.mutable_run() = Describe(view, status, config);
  for (v1::Attempt& attempt : status.attempts) *response.add_attempts() = std::move(attempt);
  response.set_superseded_count(counts.superseded);
  response.set_pending_evaluations(counts.pending_evaluations);
  return ReadGaps(scope.store(), view, response);
}

absl::Status StopRun(Catalog& catalog, RunWatch& watch, const v1::StopRunRequest& request) {
  if (request.reason().size() > kMaxMessageBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the reason has ", request.reason().size(),
                                                   " bytes, past the limit of ", kMaxMessageBytes));
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, catalog.IdOf(request.run()));
  std::optional<std::string> reason;
  if (!request.clear()) reason = request.reason().empty() ? "stopped by hand" : request.reason();
  OUTFEED_RETURN_IF_ERROR(catalog.SetStop(run_id, reason));
  watch.Refresh(run_id);
  return absl::OkStatus();
}

absl::Status DeleteRun(Catalog& catalog, RunWatch& watch, Sealer& sealer, const std::string& name) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, catalog.IdOf(name));
  OUTFEED_RETURN_IF_ERROR(sealer.DeleteRun(catalog, run_id));
  LogInfo(absl::StrCat("deleted the run ", Quoted(name)));
  watch.Refresh(run_id);
  return absl::OkStatus();
}

}  // namespace

void AddRunMethods(const QueryParts& parts, RunWatch& watch, Sealer& sealer, WorkPool& read_pool,
                   WorkPool& write_pool, MethodTable& table) {
  Catalog& catalog = parts.catalog;
  table
      .AddUnary<v1::ListRunsRequest, v1::ListRunsResponse>(
          "ListRuns", read_pool,
          [&catalog](const Call& call, const auto& request, auto& response) {
            return ListRuns(catalog, call, request, response);
          })
      .OnOwnProjects(Role::kRead);
  table
      .AddUnary<v1::GetRunRequest, v1::GetRunResponse>(
          "GetRun", read_pool,
          [parts](const Call& call, const auto& request, auto& response) {
            return RetryIfAborted(response, [&] { return GetRun(parts, call, request, response); });
          })
      .OnRuns(Role::kRead);
  table
      .AddUnary<v1::StopRunRequest, v1::StopRunResponse>(
          "StopRun", write_pool,
          [&catalog, &watch](const Call&, const auto& request, auto&) {
            return StopRun(catalog, watch, request);
          })
      .OnRuns(Role::kWrite);
  table
      .AddUnary<v1::RenameRunRequest, v1::RenameRunResponse>(
          "RenameRun", write_pool,
          [&catalog](const Call&, const auto& request, auto&) {
            return catalog.Rename(request.run(), request.new_name());
          })
      .OnRuns(Role::kWrite, {"run", "new_name"});
  table
      .AddUnary<v1::DeleteRunRequest, v1::DeleteRunResponse>(
          "DeleteRun", write_pool,
          [&catalog, &watch, &sealer](const Call&, const auto& request, auto&) {
            return DeleteRun(catalog, watch, sealer, request.run());
          })
      .OnRuns(Role::kAdmin);
}

}  // namespace outfeed
