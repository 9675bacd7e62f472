#ifndef OUTFEED_SERVER_ADMIN_COPY_COMMAND_H_
#define OUTFEED_SERVER_ADMIN_COPY_COMMAND_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/store/store_uri.h"

namespace outfeed {

// `outfeed-server copy-store`. Returns a report for the user.
absl::StatusOr<std::string> CopyEmbeddedStore(const std::string& data_folder,
                                              const StoreUriOptions& target);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_COPY_COMMAND_H_
