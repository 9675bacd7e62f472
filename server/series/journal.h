// The journal: batches stored whole, from their acknowledgement until they are sealed.

#ifndef OUTFEED_SERVER_SERIES_JOURNAL_H_
#define OUTFEED_SERVER_SERIES_JOURNAL_H_

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/store/layout.h"
#include "server/store/store.h"

namespace outfeed {

// For each slot of a shard, the batch number up to which something holds.
using Watermarks = std::array<uint64_t, kSlotsPerShard>;

inline constexpr uint64_t kMaxBatchNumber = uint64_t{1} << 62;

// Adds the entries for batches `first` to `last`: one serialised batch, or none for a skip.
void AppendToJournal(std::string_view partition, uint8_t slot, uint64_t first, uint64_t last,
                     std::string_view batch, std::vector<Store::Entry>& entries);

// Visits the batches that follow `reached` without a hole, and advances `reached` past them. (What
// lies beyond a hole was never acknowledged.) A slot at kMaxBatchNumber is left out. Returns
// whether it stopped early, which it does once it has read `max_bytes`.
absl::StatusOr<bool> ReadJournal(
    Store& store, std::string_view partition, Watermarks& reached,
    absl::FunctionRef<absl::Status(uint8_t slot, uint64_t number, std::string_view batch)> visit,
    size_t max_bytes = std::numeric_limits<size_t>::max());

// Batches that are absent although a later one of their slot is there.
struct JournalHole {
  uint8_t slot = 0;
  uint64_t first = 0;
  uint64_t last = 0;
};

// Finds the holes above `reached`, and advances that to each slot's last batch.
absl::StatusOr<std::vector<JournalHole>> FindJournalHoles(Store& store, std::string_view partition,
                                                          Watermarks& reached);

// Deletes the batches above `from`, up to `through`.
absl::Status DeleteJournal(Store& store, std::string_view partition, const Watermarks& from,
                           const Watermarks& through);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_JOURNAL_H_
