#ifndef OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_OPTIONS_H_
#define OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_OPTIONS_H_

#include <cstdint>

#include "absl/time/time.h"

namespace rocksdb {
class Env;
}

namespace outfeed {

struct RocksDbOptions {
  // Opens a store that exists, and changes none of its files.
  bool read_only = false;

  // The rest is for tests. The sizes of RocksDB's files and levels follow from its write buffer's.
  uint64_t write_buffer_bytes = 24 << 20;
  // How often the store sees to its space, and tries to recover from a failed write.
  absl::Duration upkeep_interval = absl::Seconds(1);
  rocksdb::Env* env = nullptr;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_ROCKSDB_ROCKSDB_OPTIONS_H_
