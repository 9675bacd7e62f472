#ifndef OUTFEED_SERVER_ADMIN_SALVAGE_TABLE_READER_H_
#define OUTFEED_SERVER_ADMIN_SALVAGE_TABLE_READER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace rocksdb {
class Iterator;
class SstFileReader;
}  // namespace rocksdb

namespace outfeed {

// Goes through one of RocksDB's table files in order, and past the blocks that fail their checksum.
class TableReader {
 public:
  struct Entry {
    // Valid until Next.
    std::string_view key;
    std::string_view value;
    // Of two entries for a key, the higher holds.
    uint64_t sequence = 0;
    bool deleted = false;
  };

  // Stands on the first entry. Fails if the file's index cannot be read.
  static absl::StatusOr<std::unique_ptr<TableReader>> Open(const std::string& path);

  TableReader();
  ~TableReader();

  bool done() const { return done_; }
  const Entry& entry() const { return entry_; }
  void Next();

  // For each stretch that was passed over, the keys before and after it.
  const std::vector<KeyRange>& skipped() const { return skipped_; }

 private:
  void Settle();
  void SeekPastDamage();
  // False if that leads into damage.
  bool Seek(const std::string& key);

  std::unique_ptr<rocksdb::SstFileReader> file_;
  std::unique_ptr<rocksdb::Iterator> it_;
  bool done_ = false;
  Entry entry_;
  std::string last_key_;
  std::vector<KeyRange> skipped_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_SALVAGE_TABLE_READER_H_
