#ifndef OUTFEED_SERVER_STORE_ENGINES_H_
#define OUTFEED_SERVER_STORE_ENGINES_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace outfeed {

// Opens the store that `uri` names, or with none the embedded store of `data_folder`, and checks
// that this server can read its format. UNAVAILABLE means that a later try may succeed.
absl::StatusOr<std::unique_ptr<Store>> OpenStore(std::string_view uri,
                                                 const std::string& data_folder = "");

// Where `uri` leads, without its password. Fails if it is malformed.
absl::StatusOr<std::string> DescribeStore(std::string_view uri);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ENGINES_H_
