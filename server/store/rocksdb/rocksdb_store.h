#ifndef OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_STORE_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_STORE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/embedded_store.h"
#include "server/store/rocksdb/rocksdb_options.h"

namespace outfeed {

// Opens the embedded store of the data folder `folder`, creating it if need be. One process at a
// time may hold it. Damage is a DATA_LOSS error, here or on reading.
//
// While its disk is nearly full it refuses to insert, with RESOURCE_EXHAUSTED, but for the
// catalogue and for seals. After a write has failed it refuses all writes, until it has recovered
// by itself. Reads go on throughout.
absl::StatusOr<std::unique_ptr<EmbeddedStore>> OpenRocksDbStore(const std::string& folder,
                                                                const RocksDbOptions& options = {});

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_STORE_H_
