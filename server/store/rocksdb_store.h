#ifndef OUTFEED_SERVER_STORE_ROCKSDB_STORE_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_STORE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace outfeed {

// Opens the embedded store in `folder`, creating it if need be. One process at a time may hold it.
absl::StatusOr<std::unique_ptr<Store>> OpenRocksDbStore(const std::string& folder);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_STORE_H_
