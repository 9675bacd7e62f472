#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "outfeed/v1/transfer.pb.h"
#include "server/admin/records.pb.h"
#include "server/base/log.h"
#include "server/ingest/batch_check.h"
#include "server/query/queries.h"
#include "server/runs/import_cuts.h"
#include "server/services/services.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

// A killed import holds up the next for this long, in which its last batch has time to land.
constexpr absl::Duration kLease = absl::Seconds(8);
constexpr int kMaxCuts = 2000;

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

absl::Status SupersedeImports(const QueryParts& parts, const Call&,
                              const v1::SupersedeImportsRequest& request,
                              v1::SupersedeImportsResponse&) {
  storage::ImportCuts cuts;
  for (const v1::SeriesCut& given : request.cuts()) {
    if (request.cuts_size() > kMaxCuts || given.name().size() > kMaxNameBytes ||
        given.kind() == v1::SERIES_KIND_UNSPECIFIED) {
      return absl::InvalidArgumentError(absl::StrCat("there may be ", kMaxCuts,
                                                     " cuts, each with a kind and a name of up to ",
                                                     kMaxNameBytes, " bytes"));
    }
    storage::ImportCuts::Cut& cut = *cuts.add_cuts();
    cut.set_kind(given.kind());
    cut.set_name(given.name());
    cut.set_rank(given.rank());
    cut.set_first_step(given.first_step());
  }
  OUTFEED_ASSIGN_OR_RETURN(const RunView run, parts.catalog.View(request.run()));
  return AddImportCuts(parts.catalog.store(), run, request.import_id(), std::move(cuts));
}

absl::StatusOr<std::string> LatestImportOf(const RunView& run) {
  const WriterInfo* latest = nullptr;
  for (const WriterInfo& writer : run.writers) {
    if (!writer.import_id.empty() && (latest == nullptr || writer.enrolled > latest->enrolled)) {
      latest = &writer;
    }
  }
  if (latest != nullptr) return latest->import_id.substr(0, latest->import_id.find('.'));
  return absl::NotFoundError(absl::StrCat("the run ", Quoted(run.name), " has no import to undo"));
}

// It would go on to add more, and would count on what it had added.
absl::Status CheckEnded(Catalog& catalog, const RunView& run, std::string_view import_id) {
  absl::Status status;
  OUTFEED_RETURN_IF_ERROR(ScanRecords<storage::ImportClaim>(
      catalog.store(), RunPartition(run.id), KeyRange::WithPrefix(Key(kImportTag)),
      [&](std::string_view, const storage::ImportClaim& claim) {
        if (claim.until_us() <= absl::ToUnixMicros(catalog.Now())) return;
        if (!IsOfImport(claim.holder().id(), import_id)) return;
        status = absl::FailedPreconditionError(
            absl::StrCat("that import is still running, as ", claim.holder().description(),
                         "; end it first, and if it was killed, wait a few seconds"));
      }));
  return status;
}

absl::Status UndoImport(const ServiceParts& parts, const Call&,
                        const v1::UndoImportRequest& request, v1::UndoImportResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const RunView run, parts.catalog.View(request.run()));
  std::string import_id = request.import_id();
  if (import_id.empty()) {
    OUTFEED_ASSIGN_OR_RETURN(import_id, LatestImportOf(run));
  }
  OUTFEED_RETURN_IF_ERROR(CheckEnded(parts.catalog, run, import_id));
  OUTFEED_ASSIGN_OR_RETURN(const DeletedRun deleted, parts.deleted.UndoImport(run, import_id));
  LogInfo(absl::StrCat("undid the import ", Quoted(import_id), " into ", Quoted(run.name)));
  // Without this, the limit only goes on counting the import's names.
  parts.streams.ingest.series_limit.StartOver(run.id).IgnoreError();
  *response.mutable_deleted() = parts.deleted.Describe(deleted);
  return absl::OkStatus();
}

}  // namespace

void AddTransferMethods(const ServiceParts& parts, MethodTable& table) {
  table.Add(parts.read_pool, parts, GetTensorHistory).OnRuns(Role::kRead);
  table.Add(parts.write_pool, parts, ClaimImport).OnRuns(Role::kWrite);
  table.Add(parts.write_pool, parts, SupersedeImports).OnRuns(Role::kWrite);
  table.Add(parts.write_pool, parts, UndoImport).OnRuns(Role::kWrite);
}

}  // namespace outfeed
