#ifndef OUTFEED_SERVER_ADMIN_STORE_COPY_H_
#define OUTFEED_SERVER_ADMIN_STORE_COPY_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/embedded_store.h"
#include "server/store/store.h"
#include "server/store/store_uri.h"

namespace outfeed {

struct CopyReport {
  // Of what was copied, read back and found the same.
  uint64_t runs = 0;
  uint64_t entries = 0;
  uint64_t bytes = 0;
  // The target has other tokens, or has runs and no tokens, and stays so.
  bool tokens_left_out = false;
};

// Adds all of `source` to `target`, which may hold other runs and be in use. It writes nothing if
// the two disagree about a name or a run, and runs appear only once their data has been verified.
// Their writers wait meanwhile. After an interruption, calling it again finishes the job.
absl::StatusOr<CopyReport> CopyStore(EmbeddedStore::Snapshot& source, Store& target);

// `outfeed-server copy-store`. Returns a report for the user.
absl::StatusOr<std::string> CopyEmbeddedStore(const std::string& data_folder,
                                              const StoreUriOptions& target);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_STORE_COPY_H_
