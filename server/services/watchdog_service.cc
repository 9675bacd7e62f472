#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/services/services.h"
#include "server/watchdog/alerts/alert_store.h"
#include "server/watchdog/alerts/incidents.h"
#include "server/watchdog/alerts/run_rules.h"
#include "server/watchdog/rules/rules.h"
#include "server/watchdog/why/raw_tensors.h"

namespace outfeed {
namespace {

constexpr int kMaxRunsInCall = 1000;

absl::Status ListAlerts(const ServiceParts& parts, const Call&,
                        const v1::ListAlertsRequest& request, v1::ListAlertsResponse& response) {
  Catalog& catalog = parts.catalog;
  const std::string& attempt_id = request.attempt_id();
  OUTFEED_ASSIGN_OR_RETURN(const RunView run, catalog.View(request.run(), attempt_id));
  OUTFEED_ASSIGN_OR_RETURN(const storage::WatchdogRecord record,
                           watchdog::ReadWatchdogRecord(catalog.store(), run.id));
  std::vector<const storage::Episode*> chosen;
  for (const storage::Episode& episode : record.episodes()) {
    if (episode.number() <= request.after_number()) continue;
    if (attempt_id.empty() ? watchdog::IsOfRun(episode, run) : episode.attempt_id() == attempt_id) {
      chosen.push_back(&episode);
    }
  }
  OUTFEED_ASSIGN_OR_RETURN(auto alerts, watchdog::ReadAlerts(catalog.store(), run.id, chosen));
  const watchdog::Leaders leaders(record);
  for (size_t i = 0; i < alerts.size(); ++i) {
    alerts[i].set_symptom_of(leaders.SymptomOf(*chosen[i]));
    *response.add_alerts() = std::move(alerts[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::RawTensor>> KeptTensors(const ServiceParts& parts,
                                                       const RunView& run) {
  parts.watchdog.FlushTensors(run.id)
      .IgnoreError();  // On a full disk, those stored can still be read.
  OUTFEED_ASSIGN_OR_RETURN(auto kept, watchdog::ListRawTensors(parts.catalog.store(), run.id));
  std::erase_if(kept, [&](const v1::RawTensor& tensor) { return !run.Owns(tensor.attempt_id()); });
  return kept;
}

absl::Status GetWhy(const ServiceParts& parts, const Call& call, const v1::GetWhyRequest& request,
                    v1::GetWhyResponse& why) {
  OUTFEED_ASSIGN_OR_RETURN(const RunView run,
                           parts.catalog.View(request.run(), request.attempt_id()));
  OUTFEED_RETURN_IF_ERROR(parts.watchdog.Explain(call, run, request.attempt_id(), why));
  const v1::NonFiniteValue& origin = why.origin();
  if (!origin.has_summary()) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(const auto kept, KeptTensors(parts, run));
  const auto own = std::ranges::find_if(kept, [&](const v1::RawTensor& tensor) {
    return tensor.name() == origin.name() && tensor.step() == origin.step() &&
           tensor.rank() == origin.rank() && tensor.attempt_id() == why.attempt_id();
  });
  if (own != kept.end()) why.set_raw_tensor_id(own->id());
  return absl::OkStatus();
}

absl::Status GetRunHealth(const ServiceParts& parts, const Call& call,
                          const v1::GetRunHealthRequest& request,
                          v1::GetRunHealthResponse& response) {
  if (request.runs_size() > kMaxRunsInCall) {
    return absl::InvalidArgumentError(absl::StrCat(
        request.runs_size(), " runs are past the limit of ", kMaxRunsInCall, " in one call"));
  }
  Catalog& catalog = parts.catalog;
  for (const std::string& name : request.runs()) {
    OUTFEED_RETURN_IF_ERROR(call.CheckLive());
    v1::RunHealth& health = *response.add_runs();
    const absl::StatusOr<RunView> run = catalog.View(name);
    const absl::Status status =
        run.ok() ? watchdog::ReadHealth(catalog.store(), *run, health) : run.status();
    if (absl::IsNotFound(status)) {
      health.Clear();
    } else {
      OUTFEED_RETURN_IF_ERROR(status);
    }
    health.set_run(name);
  }
  return absl::OkStatus();
}

absl::Status GetRules(const ServiceParts& parts, const Call&, const v1::GetRulesRequest& request,
                      v1::GetRulesResponse& response) {
  Catalog& catalog = parts.catalog;
  if (!request.run().empty()) {
    OUTFEED_ASSIGN_OR_RETURN(const RunView run, catalog.View(request.run()));
    OUTFEED_ASSIGN_OR_RETURN(
        *response.mutable_own(),
        watchdog::ReadOwnRules(catalog.store(), run.id, run.LatestAttemptId()));
  }
  *response.mutable_effective() =
      watchdog::Rules(parts.watchdog.server_rules(), response.own()).Describe();
  return absl::OkStatus();
}

absl::Status SetRules(const ServiceParts& parts, const Call&, const v1::SetRulesRequest& request,
                      v1::SetRulesResponse&) {
  Catalog& catalog = parts.catalog;
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, catalog.IdOf(request.run()));
  OUTFEED_RETURN_IF_ERROR(
      watchdog::SetRulesByHand(catalog.store(), run_id, request.rules(), request.merge()));
  return parts.watchdog.RefreshRules(run_id);
}

absl::Status ListKept(const ServiceParts& parts, const Call&,
                      const v1::ListRawTensorsRequest& request,
                      v1::ListRawTensorsResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const RunView run, parts.catalog.View(request.run()));
  OUTFEED_ASSIGN_OR_RETURN(auto kept, KeptTensors(parts, run));
  for (v1::RawTensor& tensor : kept) *response.add_tensors() = std::move(tensor);
  return absl::OkStatus();
}

absl::Status GetKept(const ServiceParts& parts, const Call&, const v1::GetRawTensorRequest& request,
                     v1::GetRawTensorResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, parts.catalog.IdOf(request.run()));
  return watchdog::ReadRawTensor(parts.catalog.store(), run_id, request, response);
}

}  // namespace

void AddWatchdogMethods(const ServiceParts& parts, MethodTable& table) {
  table.Add(parts.read_pool, parts, ListAlerts).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetWhy).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetRunHealth).OnRuns(Role::kRead, {"runs"});
  table.Add(parts.read_pool, parts, GetRules).OnRuns(Role::kRead);
  table.Add(parts.write_pool, parts, SetRules).OnRuns(Role::kWrite);
  table.Add(parts.read_pool, parts, ListKept).OnRuns(Role::kRead);
  table.Add(parts.read_pool, parts, GetKept).OnRuns(Role::kRead);
}

}  // namespace outfeed
