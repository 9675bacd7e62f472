#ifndef OUTFEED_CLIENT_TRANSFER_IMPORT_H_
#define OUTFEED_CLIENT_TRANSFER_IMPORT_H_

#include "absl/status/status.h"
#include "client/cpp/reading/client.h"
#include "client/transfer/import_options.h"

namespace outfeed {

// Adds to a run, as a side job, what a log has and the run lacks. All of the log is checked before
// any of it is sent. It is safe to repeat, also after a failure, when `result` says how far it got.
// An interruption is CANCELLED, unless it finds a log that is followed fully imported.
absl::Status Import(const Client& client, const ImportOptions& options, ImportListener& listener,
                    ImportResult& result);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_IMPORT_H_
