#include "server/admin/copy_command.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/admin/store_copy.h"
#include "server/store/engines.h"
#include "server/store/layout.h"
#include "server/store/rocksdb/rocksdb_store.h"
#include "status/macros.h"

namespace outfeed {

absl::StatusOr<std::string> CopyEmbeddedStore(const std::string& data_folder,
                                              const StoreUriOptions& target) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string uri, ReadStoreUri(target));
  if (uri.empty()) {
    return absl::InvalidArgumentError(
        "say where to copy to, with --store, --store-file or OUTFEED_STORE");
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string description, DescribeStore(uri));
  OUTFEED_ASSIGN_OR_RETURN(const auto source, OpenRocksDbStore(data_folder, {.read_only = true}));
  OUTFEED_RETURN_IF_ERROR(CheckFormat(*source));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, source->TakeSnapshot());
  OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenStore(uri));

  const absl::StatusOr<CopyReport> report = CopyStore(*snapshot, *store);
  if (absl::IsUnavailable(report.status())) {
    return absl::UnavailableError(
        absl::StrCat(report.status().message(), "; run this again to finish the copy"));
  }
  OUTFEED_RETURN_IF_ERROR(report.status());
  return absl::StrFormat(
      "Copied %d run%s to %s, and verified %d entries of %d bytes. %s is unchanged.%s",
      report->runs, report->runs == 1 ? "" : "s", description, report->entries, report->bytes,
      data_folder,
      report->tokens_left_out
          ? "\nThe database has tokens or runs of its own, so the folder's tokens were left out."
          : "");
}

}  // namespace outfeed
