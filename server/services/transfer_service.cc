#include "server/services/transfer_service.h"

#include "server/admin/import_claims.h"
#include "server/services/retry.h"
#include "server/query/tensor_history.h"

namespace outfeed {

void AddTransferMethods(const QueryParts& parts, WorkPool& read_pool, WorkPool& write_pool,
                        MethodTable& table) {
  const auto history = [parts](const Call& call, const auto& request, auto& response) {
    return RetryIfAborted(response,
                          [&] { return GetTensorHistory(parts, call, request, response); });
  };
  table
      .AddUnary<v1::GetTensorHistoryRequest, v1::GetTensorHistoryResponse>("GetTensorHistory",
                                                                           read_pool, history)
      .OnRuns(Role::kRead);
  const auto claim = [parts](const Call& /*call*/, const auto& request, auto& response) {
    return ClaimImport(parts.catalog, request, response);
  };
  table.AddUnary<v1::ClaimImportRequest, v1::ClaimImportResponse>("ClaimImport", write_pool, claim)
      .OnRuns(Role::kWrite);
}

}  // namespace outfeed
