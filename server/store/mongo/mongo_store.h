#ifndef OUTFEED_SERVER_STORE_MONGO_MONGO_STORE_H_
#define OUTFEED_SERVER_STORE_MONGO_MONGO_STORE_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace outfeed {

// Opens the store in the MongoDB database that `uri` names, setting it up if need be. Any number of
// processes may hold it. UNAVAILABLE means that a later try may succeed. No error holds a password.
absl::StatusOr<std::unique_ptr<Store>> OpenMongoStore(std::string_view uri);

// The hosts and the database of `uri`, for messages. Fails if it is malformed.
absl::StatusOr<std::string> DescribeMongoStore(std::string_view uri);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_MONGO_MONGO_STORE_H_
