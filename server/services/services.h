// Each of these adds the methods of one service to the table. Their arguments must outlive it.

#ifndef OUTFEED_SERVER_SERVICES_SERVICES_H_
#define OUTFEED_SERVER_SERVICES_SERVICES_H_

#include <atomic>
#include <functional>
#include <string>

#include "decoder/service/decode_service.h"
#include "server/admin/backup_source.h"
#include "server/admin/retention/deleted_runs.h"
#include "server/admin/retention/run_survey.h"
#include "server/base/reloadable.h"
#include "server/ingest/ingest_session.h"
#include "server/query/scope.h"
#include "server/services/method_table.h"

namespace outfeed {

// What handlers work with.
struct ServiceParts : QueryParts {
  StreamParts& streams;
  DeletedRuns& deleted;
  Watchdog& watchdog;
  RunSurvey& survey;
  // Null unless the store is embedded.
  BackupSource* backups;
  WorkPool& read_pool;
  // Changes go here, so that no query can delay a stop.
  WorkPool& write_pool;
  // Tail calls wait here, and stop waiting once `closing` is set.
  WorkPool& tail_pool;
  const std::atomic<bool>& closing;
};

void AddIngestMethods(const ServiceParts& parts, MethodTable& table);
void AddRunMethods(const ServiceParts& parts, MethodTable& table);
void AddQueryMethods(const ServiceParts& parts, MethodTable& table);
void AddWatchdogMethods(const ServiceParts& parts, MethodTable& table);
void AddStorageMethods(const ServiceParts& parts, MethodTable& table);
void AddTransferMethods(const ServiceParts& parts, MethodTable& table);

// New tokens carry `authority_der`, which may be empty. `reload` has this server take up a change.
struct TokenParts {
  Store& store;
  std::function<absl::Status()> reload;
  std::string authority_der;
};
void AddTokenMethods(const TokenParts& parts, WorkPool& pool, MethodTable& table);

// These need no store.
void AddDecodeMethods(const Reloadable<ctc::DecodeService>& service, WorkPool& pool,
                      MethodTable& table);
void AddUploadMethods(WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_SERVICES_H_
