#include "server/admin/import_claims.h"
#include "server/query/queries.h"
#include "server/services/services.h"

namespace outfeed {

void AddTransferMethods(const ServiceParts& parts, MethodTable& table) {
  table.Add(parts.read_pool, parts, GetTensorHistory).OnRuns(Role::kRead);
  const auto claim = [&parts](const Call&, const auto& request, auto& response) {
    return ClaimImport(parts.catalog, request, response);
  };
  table.AddUnary<v1::ClaimImportRequest, v1::ClaimImportResponse>(parts.write_pool, claim)
      .OnRuns(Role::kWrite);
}

}  // namespace outfeed
