#ifndef OUTFEED_SERVER_ADMIN_SALVAGE_LOG_READER_H_
#define OUTFEED_SERVER_ADMIN_SALVAGE_LOG_READER_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace outfeed {

// Reads one of RocksDB's write-ahead logs. Unlike RocksDB, which gives up the rest of a 32 KiB
// block, it goes on at the very next whole write after damage, and says what it passed over.
class LogReader {
 public:
  struct Item {
    enum class Kind {
      kWrite,
      kDamage,
      // The file ends within a write, as after a crash.
      kTornEnd,
    };

    Kind kind = Kind::kWrite;
    size_t offset = 0;
    // A serialised WriteBatch, or else what the file has there.
    std::string bytes;
  };

  // `log` must outlive the reader.
  explicit LogReader(std::string_view log) : log_(log) {}

  std::optional<Item> Next();

 private:
  const std::string_view log_;
  size_t offset_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_SALVAGE_LOG_READER_H_
