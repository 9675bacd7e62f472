// Where a server is told of its shared store.

#ifndef OUTFEED_SERVER_STORE_STORE_URI_H_
#define OUTFEED_SERVER_STORE_STORE_URI_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace outfeed {

// The flags --store and --store-file.
struct StoreUriOptions {
  std::optional<std::string> uri;
  std::optional<std::string> file;
};

// From a flag, or else from OUTFEED_STORE. Empty means the embedded store.
absl::StatusOr<std::string> ReadStoreUri(const StoreUriOptions& options);

// For a message that may quote an argument, which may be a URI given in the wrong place. Cuts it
// short if it may hold a password.
std::string WithoutSecrets(std::string_view message);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_STORE_URI_H_
