#ifndef OUTFEED_CLIENT_TRANSFER_EXISTING_POINTS_H_
#define OUTFEED_CLIENT_TRANSFER_EXISTING_POINTS_H_

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/transfer/scratch_file.h"

namespace outfeed {

// The points that a run holds, for an import to cross off one by one. It keeps `max_cached_bytes`
// of them in memory and the rest in a scratch file. Since they are sorted by step and a log mostly
// is too, a series needs one small block at a time. For one thread.
class ExistingPoints {
 public:
  // As many as are worth gathering for one call of Add.
  static constexpr size_t kKeysPerPage = 100'000;

  struct Key {
    int64_t step = 0;
    // Of all else that makes two points of a series the same.
    uint64_t fingerprint = 0;

    auto operator<=>(const Key&) const = default;
  };

  // Where the points of one series are.
  class Series {
    friend class ExistingPoints;

    struct Page {
      size_t first_block = 0;
      // The highest key of each block.
      std::vector<Key> block_ends;
      Key lowest;
    };

    std::vector<Page> pages_;
    size_t latest_page_ = 0;
    int64_t highest_step_ = INT64_MIN;
  };

  explicit ExistingPoints(size_t max_cached_bytes = size_t{24} << 20)
      : max_cached_blocks_(max_cached_bytes / sizeof(Block) + 1) {}

  // In any order, and with repeats.
  absl::Status Add(Series& series, std::vector<Key> keys);

  // Removes one point with this key, and says whether there was one.
  absl::StatusOr<bool> CrossOff(Series& series, const Key& key);

  // Whether any point was added at this step, be it crossed off or not.
  absl::StatusOr<bool> HasStep(const Series& series, int64_t step);

  // Of those from `first_step` on that have not been crossed off.
  struct Remainder {
    uint64_t count = 0;
    int64_t lowest_step = INT64_MAX;
  };
  absl::StatusOr<Remainder> RemainderOf(const Series& series, int64_t first_step);

 private:
  struct Entry {
    Key key;
    uint64_t remaining = 0;
  };
  // Sorted. A page's last block ends in copies of its last key, with none remaining.
  using Block = std::array<Entry, 64>;

  absl::StatusOr<Block*> Fetch(size_t index);

  const size_t max_cached_blocks_;
  size_t blocks_ = 0;
  absl::flat_hash_map<size_t, std::unique_ptr<Block>> cache_;
  std::optional<ScratchFile> file_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_EXISTING_POINTS_H_
