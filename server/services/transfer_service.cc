#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "outfeed/v1/transfer.pb.h"
#include "server/admin/records.pb.h"
#include "server/query/queries.h"
#include "server/services/services.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

// A killed import holds up the next for this long, in which its last batch has time to land.
constexpr absl::Duration kLease = absl::Seconds(8);

bool IsId(std::string_view text) { return !text.empty() && text.size() <= 64; }

absl::Status ClaimImport(const QueryParts& parts, const Call&,
                         const v1::ClaimImportRequest& request, v1::ClaimImportResponse& response) {
  Catalog& catalog = parts.catalog;
  const v1::Importer& caller = request.importer();
  if (!IsId(request.log_id()) || !IsId(caller.id()) || caller.description().size() > 512) {
    return absl::InvalidArgumentError(
        "log_id and importer.id must have 1 to 64 bytes, and importer.description at most 512");
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, catalog.IdOf(request.run()));
  response.set_run_id(run_id);
  response.set_lease_ms(absl::ToInt64Milliseconds(kLease));
  const auto change = [&](storage::ImportClaim& claim) {
    const absl::Time now = catalog.Now();
    const bool own = claim.holder().id() == caller.id();
    if (request.release()) {
      if (own) claim.clear_until_us();
    } else if (own || claim.until_us() <= absl::ToUnixMicros(now)) {
      *claim.mutable_holder() = caller;
      claim.set_until_us(absl::ToUnixMicros(now + kLease));
    }
    response.set_renewed(own);
    response.clear_holder();
    if (claim.until_us() > absl::ToUnixMicros(now)) *response.mutable_holder() = claim.holder();
    return absl::OkStatus();
  };
  return UpdateRecord<storage::ImportClaim>(catalog.store(), RunPartition(run_id),
                                            absl::StrCat(Key(kImportTag), request.log_id()),
                                            change);
}

}  // namespace

void AddTransferMethods(const ServiceParts& parts, MethodTable& table) {
  table.Add(parts.read_pool, parts, GetTensorHistory).OnRuns(Role::kRead);
  table.Add(parts.write_pool, parts, ClaimImport).OnRuns(Role::kWrite);
}

}  // namespace outfeed
