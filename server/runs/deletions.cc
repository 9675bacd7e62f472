#include "server/runs/deletions.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

bool Hides(const storage::Deletion& deletion, Slot slot) {
  return std::ranges::binary_search(deletion.slots(), SlotNumber(slot));
}

bool Needs(const storage::Deletion& deletion, Slot slot) {
  return Hides(deletion, slot) ||
         std::ranges::binary_search(deletion.shared_slots(), SlotNumber(slot));
}

std::string KeyOf(const DeletionMarker& marker) {
  return Key(kDeletionTag, static_cast<uint64_t>(marker.time_us)) + marker.run_id;
}

}  // namespace

Absences::Absences(const storage::RunRecord& run, Slot slot) {
  std::vector<std::pair<int64_t, bool>> events;
  for (const storage::Deletion& deletion : run.deletions()) {
    if (Hides(deletion, slot)) events.emplace_back(deletion.time_us(), true);
    if (deletion.undone_us() != 0 && Needs(deletion, slot)) {
      events.emplace_back(deletion.undone_us(), false);
    }
  }
  std::ranges::sort(events);
  for (const auto& [time_us, hides] : events) {
    if (hides != Lasting()) changes_.push_back(time_us);
  }
}

bool Absences::At(absl::Time time) const {
  return (std::ranges::upper_bound(changes_, absl::ToUnixMicros(time)) - changes_.begin()) % 2 == 1;
}

Fate FateOf(const storage::RunRecord& run, Slot slot) {
  if (run.deleted_us() != 0) return Fate::kPurged;
  // One that started before its name's last run was deleted may have arrived after.
  if (!Absences(run, slot).Lasting()) return run.hidden_us() == 0 ? Fate::kShown : Fate::kDeleted;
  const auto can_show_it = [&](const storage::Deletion& deletion) {
    return CanBeUndone(deletion) && Needs(deletion, slot);
  };
  return std::ranges::any_of(run.deletions(), can_show_it) ? Fate::kDeleted : Fate::kPurged;
}

std::set<Slot> PurgedSlots(const storage::RunRecord& run) {
  std::set<Slot> slots;
  for (const storage::Deletion& deletion : run.deletions()) {
    if (deletion.purged_us() == 0) continue;
    for (const uint64_t number : deletion.slots()) {
      if (FateOf(run, SlotOfNumber(number)) == Fate::kPurged) slots.insert(SlotOfNumber(number));
    }
  }
  return slots;
}

absl::Status DeletionMarker::Add(Store& store) const {
  return store.Insert(std::array{Store::Entry{std::string(kCatalogPartition), KeyOf(*this), ""}});
}

absl::Status DeletionMarker::Remove(Store& store) const {
  return store.Delete(kCatalogPartition, std::array{KeyRange::Only(KeyOf(*this))});
}

absl::StatusOr<std::vector<DeletionMarker>> ListDeletionMarkers(Store& store, int64_t first_us,
                                                                int64_t last_us) {
  const KeyRange range = {KeyOf({first_us}), KeyRange::WithPrefix(KeyOf({last_us})).end};
  std::vector<DeletionMarker> markers;
  OUTFEED_RETURN_IF_ERROR(
      store.Scan(kCatalogPartition, {&range, 1}, [&](std::string_view key, std::string_view) {
        ByteReader in(key.substr(1));
        markers.push_back({static_cast<int64_t>(in.BigEndian<uint64_t>()), std::string(in.rest())});
        return true;
      }));
  return markers;
}

}  // namespace outfeed
