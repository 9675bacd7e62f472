#include "server/series/journal.h"

#include <string>

#include "server/store/bytes.h"
#include "server/store/large_value.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Entries are keyed by their last number, and begin with how many numbers come before that.
std::string JournalKey(size_t slot, uint64_t last) {
  return Key(kJournalTag, static_cast<uint8_t>(slot), last);
}

// Everything but what lies at or below the watermarks, which is deleted or about to be.
std::vector<KeyRange> RangesAbove(const Watermarks& watermarks) {
  std::vector<KeyRange> ranges;
  KeyRange open = KeyRange::WithPrefix(Key(kJournalTag));
  for (size_t slot = 0; slot < kSlotsPerShard; ++slot) {
    if (watermarks[slot] == 0) continue;
    const bool follows_left_out = slot > 0 && watermarks[slot - 1] == kMaxBatchNumber;
    if (slot > 0 && !follows_left_out) ranges.push_back({open.begin, JournalKey(slot, 0)});
    open.begin = JournalKey(slot, watermarks[slot] + 1);
  }
  ranges.push_back(open);
  return ranges;
}

}  // namespace

void AppendToJournal(std::string_view partition, uint8_t slot, uint64_t first, uint64_t last,
                     std::string_view batch, std::vector<Store::Entry>& entries) {
  std::string value;
  PutVarint(last - first, value);
  value += batch;
  AppendLargeValue(partition, JournalKey(slot, last), value, entries);
}

absl::StatusOr<bool> ReadJournal(
    Store& store, std::string_view partition, Watermarks& reached,
    absl::FunctionRef<absl::Status(uint8_t slot, uint64_t number, std::string_view batch)> visit,
    size_t max_bytes) {
  absl::Status visited;
  size_t bytes = 0;
  OUTFEED_RETURN_IF_ERROR(ScanLargeValues(store, partition, RangesAbove(reached),
                                          [&](std::string_view key, std::string_view value) {
                                            ByteReader key_reader(key.substr(1));
                                            const auto slot = key_reader.BigEndian<uint8_t>();
                                            const auto last = key_reader.BigEndian<uint64_t>();
                                            ByteReader in(value);
                                            const uint64_t first = last - in.Varint();
                                            if (!key_reader.ok() || !in.ok()) {
                                              visited = Damaged("an entry of the journal");
                                            } else if (first <= reached[slot] + 1) {
                                              reached[slot] = last;
                                              bytes += value.size();
                                              visited = visit(slot, last, in.rest());
                                            }
                                            return visited.ok() && bytes < max_bytes;
                                          }));
  OUTFEED_RETURN_IF_ERROR(visited);
  return bytes >= max_bytes;
}

absl::Status DeleteJournal(Store& store, std::string_view partition, const Watermarks& from,
                           const Watermarks& through) {
  std::vector<KeyRange> ranges;
  for (size_t slot = 0; slot < kSlotsPerShard; ++slot) {
    if (from[slot] >= through[slot]) continue;
    ranges.push_back({JournalKey(slot, from[slot] + 1), JournalKey(slot, through[slot] + 1)});
  }
  return store.Delete(partition, ranges);
}

}  // namespace outfeed
