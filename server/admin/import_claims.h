#ifndef OUTFEED_SERVER_ADMIN_IMPORT_CLAIMS_H_
#define OUTFEED_SERVER_ADMIN_IMPORT_CLAIMS_H_

#include "absl/status/status.h"
#include "outfeed/v1/transfer.pb.h"
#include "server/runs/catalog.h"

namespace outfeed {

// The method of transfer.proto. Any thread may call it, and it blocks.
absl::Status ClaimImport(Catalog& catalog, const v1::ClaimImportRequest& request,
                         v1::ClaimImportResponse& response);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_IMPORT_CLAIMS_H_
