// Deleting a run or undoing an import hides its writers, which go on logging. They are shown again
// if the deletion is undone, and erased and refused if it is purged.

#ifndef OUTFEED_SERVER_RUNS_DELETIONS_H_
#define OUTFEED_SERVER_RUNS_DELETIONS_H_

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"
#include "server/store/store.h"

namespace outfeed {

// How records list a writer.
inline uint64_t SlotNumber(Slot slot) { return uint64_t{slot.shard} << 8 | slot.index; }
inline Slot SlotOfNumber(uint64_t number) {
  return {static_cast<uint32_t>(number >> 8), static_cast<uint8_t>(number)};
}

inline bool CanBeUndone(const storage::Deletion& deletion) {
  return deletion.undone_us() == 0 && deletion.purged_us() == 0;
}

// When a writer was hidden.
class Absences {
 public:
  Absences() = default;
  Absences(const storage::RunRecord& run, Slot slot);

  bool empty() const { return changes_.empty(); }
  bool At(absl::Time time) const;
  bool Lasting() const { return changes_.size() % 2 == 1; }

 private:
  // It was hidden at the first, shown again at the second, and so on.
  std::vector<int64_t> changes_;
};

enum class Fate { kShown, kDeleted, kPurged };
Fate FateOf(const storage::RunRecord& run, Slot slot);

// Of a record that is no tombstone.
std::set<Slot> PurgedSlots(const storage::RunRecord& run);

// The catalogue has a marker from before a deletion is made until it is undone or erased, so
// deletions are found without a look at every run.
struct DeletionMarker {
  int64_t time_us = 0;
  std::string run_id;

  // Repeating either is harmless.
  absl::Status Add(Store& store) const;
  absl::Status Remove(Store& store) const;

  auto operator<=>(const DeletionMarker&) const = default;
};

// Those from `first_us` up to `last_us`, oldest first.
absl::StatusOr<std::vector<DeletionMarker>> ListDeletionMarkers(Store& store, int64_t first_us = 0,
                                                                int64_t last_us = INT64_MAX);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_DELETIONS_H_
