// How RocksDB is set up, and how its errors read.

#ifndef OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_SETTINGS_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_SETTINGS_H_

#include <string_view>

#include "absl/status/status.h"
#include "server/store/rocksdb/rocksdb_options.h"

namespace rocksdb {
struct Options;
class Status;
}  // namespace rocksdb

namespace outfeed {

rocksdb::Options RocksDbSettings(const RocksDbOptions& options);

// DATA_LOSS for damage, RESOURCE_EXHAUSTED for a lack of space, and otherwise UNAVAILABLE. Writers
// keep their data and try again after each of these.
absl::Status FromRocksDb(const rocksdb::Status& status);

absl::Status DamagedFiles(std::string_view how);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_SETTINGS_H_
