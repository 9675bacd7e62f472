#include <algorithm>
#include <cstdint>
#include <functional>

#include "outfeed/v1/storage.pb.h"
#include "server/admin/backup_source.h"
#include "server/admin/retention/run_survey.h"
#include "server/runs/catalog.h"
#include "server/services/services.h"
#include "server/store/embedded_store.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr uint32_t kMaxRuns = 1000;

absl::Status GetStorage(const ServiceParts& parts, const Call& call,
                        const v1::GetStorageRequest& request, v1::GetStorageResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(auto runs, parts.survey.All([&] { return call.CheckLive(); }));
  std::ranges::stable_sort(runs, std::greater(), [](const SurveyedRun& run) {
    return run.damage.empty() ? run.bytes : UINT64_MAX;
  });
  const int listed = request.max_runs() == 0 ? kMaxRuns : std::min(request.max_runs(), kMaxRuns);
  for (const SurveyedRun& run : runs) {
    if (run.deleted) {
      response.set_deleted_bytes(response.deleted_bytes() + run.bytes);
      continue;
    }
    response.set_run_count(response.run_count() + 1);
    response.set_run_bytes(response.run_bytes() + run.bytes);
    if (response.runs_size() == listed) continue;
    v1::RunStorage& out = *response.add_runs();
    out.set_run(run.name);
    out.set_bytes(run.bytes);
    out.set_raw_tensor_bytes(run.raw_tensor_bytes);
    out.set_updated_time_ms(absl::ToUnixMillis(run.updated));
    out.set_damage(run.damage);
  }
  Store& store = parts.catalog.store();
  absl::Status writable = store.Health();
  if (auto* embedded = dynamic_cast<EmbeddedStore*>(&store); embedded != nullptr) {
    const EmbeddedStore::Space space = embedded->space();
    response.set_file_bytes(space.used_bytes);
    response.set_free_bytes(space.free_bytes);
    writable = embedded->CheckWritable();
  }
  response.set_refusal(writable.message());
  return absl::OkStatus();
}

absl::Status NotEmbedded() {
  return absl::FailedPreconditionError(
      "this server's runs are in MongoDB, of which it cannot take a snapshot; back them up with "
      "MongoDB's own tools");
}

absl::Status StartBackup(const ServiceParts& parts, const Call&, const v1::StartBackupRequest&,
                         v1::StartBackupResponse& response) {
  if (parts.backups == nullptr) return NotEmbedded();
  OUTFEED_ASSIGN_OR_RETURN(*response.mutable_page_token(), parts.backups->Start());
  return absl::OkStatus();
}

}  // namespace

void AddStorageMethods(const ServiceParts& parts, MethodTable& table) {
  table.Add(parts.read_pool, parts, GetStorage).OnServer(Role::kAdmin);
  table.Add(parts.read_pool, parts, StartBackup).OnServer(Role::kAdmin);
  // ABORTED tells its caller that the snapshot is gone, which no other try would mend.
  const auto next_page = [&parts](const Call&, const auto& request, auto& response) {
    return parts.backups == nullptr ? NotEmbedded()
                                    : parts.backups->Continue(request.page_token(), response);
  };
  table.AddUnary<v1::ContinueBackupRequest, v1::ContinueBackupResponse>(parts.read_pool, next_page)
      .OnServer(Role::kAdmin);
}

}  // namespace outfeed
