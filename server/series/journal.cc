#include "server/series/journal.h"

#include <string>
#include <utility>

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

struct JournalEntry {
  uint8_t slot = 0;
  uint64_t first = 0;
  uint64_t last = 0;
  std::string_view batch;
};

// Visits the entries above the watermarks until `visit` returns false.
absl::Status ScanEntries(Store& store, std::string_view partition, const Watermarks& watermarks,
                         absl::FunctionRef<bool(const JournalEntry&)> visit) {
  bool whole = true;
  const auto parse = [&](std::string_view key, std::string_view value) {
    ByteReader key_reader(key.substr(1));
    JournalEntry entry;
    entry.slot = key_reader.BigEndian<uint8_t>();
    entry.last = key_reader.BigEndian<uint64_t>();
    ByteReader in(value);
    entry.first = entry.last - in.Varint();
    entry.batch = in.rest();
    whole = key_reader.ok() && in.ok();
    return whole && visit(entry);
  };
  OUTFEED_RETURN_IF_ERROR(ScanLargeValues(store, partition, RangesAbove(watermarks), parse));
  return whole ? absl::OkStatus() : Damaged("an entry of the journal");
}

}  // namespace

void AppendToJournal(std::string_view partition, uint8_t slot, uint64_t first, uint64_t last,
                     std::string_view batch, std::vector<Store::Entry>& entries) {
  std::string value;
  PutVarint(last - first, value);
  value += batch;
  std::string key = JournalKey(slot, last);
  // Batch `last` may lie beyond a hole, and an insert need not replace it. This key follows its
  // own.
  if (first < last) key += Key('~', first);
  AppendLargeValue(partition, key, value, entries);
}

absl::StatusOr<bool> ReadJournal(
    Store& store, std::string_view partition, Watermarks& reached,
    absl::FunctionRef<absl::Status(uint8_t slot, uint64_t number, std::string_view batch)> visit,
    size_t max_bytes) {
  absl::Status visited;
  size_t bytes = 0;
  OUTFEED_RETURN_IF_ERROR(ScanEntries(store, partition, reached, [&](const JournalEntry& entry) {
    if (entry.first <= reached[entry.slot] + 1 && entry.last > reached[entry.slot]) {
      reached[entry.slot] = entry.last;
      bytes += entry.batch.size() + 1;
      visited = visit(entry.slot, entry.last, entry.batch);
    }
    return visited.ok() && bytes < max_bytes;
  }));
  OUTFEED_RETURN_IF_ERROR(visited);
  return bytes >= max_bytes;
}

absl::StatusOr<std::vector<JournalHole>> FindJournalHoles(Store& store, std::string_view partition,
                                                          Watermarks& reached) {
  std::vector<JournalHole> holes;
  OUTFEED_RETURN_IF_ERROR(ScanEntries(store, partition, reached, [&](const JournalEntry& entry) {
    const uint64_t due = std::exchange(reached[entry.slot], entry.last) + 1;
    // A skip covers the holes among the batches that were stored after all.
    while (!holes.empty() && holes.back().slot == entry.slot && holes.back().first >= entry.first) {
      holes.pop_back();
    }
    if (entry.first > due) holes.push_back({entry.slot, due, entry.first - 1});
    return true;
  }));
  return holes;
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
