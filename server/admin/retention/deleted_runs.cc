#include "server/admin/retention/deleted_runs.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/runs/hello.h"
#include "server/runs/import_cuts.h"
#include "server/runs/stops.h"
#include "server/series/evaluation/part_store.h"
#include "server/series/sealer.h"
#include "server/store/record.h"
#include "server/watchdog/alerts/alert_store.h"
#include "server/watchdog/why/raw_tensors.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using storage::Deletion;
using storage::RunRecord;

// A marker comes before its deletion, though never by this much.
constexpr absl::Duration kLongestDeletion = absl::Hours(1);

// Clocks differ between servers, and the order of a record's events must not depend on them.
int64_t NextEventTime(const RunRecord& run, absl::Time now) {
  int64_t time_us = absl::ToUnixMicros(now);
  for (const Deletion& deletion : run.deletions()) {
    time_us = std::max({time_us, deletion.time_us() + 1, deletion.undone_us() + 1});
  }
  return time_us;
}

Deletion* FindDeletion(RunRecord& run, const DeletionMarker& marker) {
  for (Deletion& deletion : *run.mutable_deletions()) {
    if (deletion.time_us() == marker.time_us) return &deletion;
  }
  return nullptr;
}

DeletedRun DescribeDeletion(const std::string& run_id, const RunRecord& run,
                            const Deletion& deletion) {
  return {{deletion.time_us(), run_id},
          deletion.number() == 0 ? run.name() : absl::StrCat(run.name(), "~", deletion.number()),
          deletion.import_id()};
}

absl::Status NoDeletedRun(std::string_view name) {
  return absl::NotFoundError(absl::StrCat("no such deleted run is kept under the name ",
                                          Quoted(name),
                                          "; `outfeed deleted` lists those that are"));
}

absl::Status NameInUse(std::string_view name) {
  return absl::AlreadyExistsError(
      absl::StrCat("another run is now named ", Quoted(name),
                   "; rename that one first, or give this one a new name (`--as`)"));
}

absl::StatusOr<Deletion> DeletionOf(const Lineage& lineage, const RunView& run) {
  std::set<Slot> own;
  std::set<Slot> shared;
  for (const WriterInfo& writer : run.writers) own.insert(writer.slot);
  for (size_t i = 0; i < lineage.run_count(); ++i) {
    const RunView other = lineage.Run(i);
    if (other.number == run.number) continue;
    if (other.Owns(run.LatestAttemptId())) {
      return absl::FailedPreconditionError(absl::StrCat(
          Quoted(other.name), " resumes ", Quoted(run.name), "; delete that one first"));
    }
    for (const WriterInfo& writer : other.writers) shared.insert(own.extract(writer.slot));
  }
  Deletion deletion;
  deletion.set_number(run.number);
  for (const Slot slot : own) deletion.add_slots(SlotNumber(slot));
  for (const Slot slot : shared) deletion.add_shared_slots(SlotNumber(slot));
  return deletion;
}

Deletion DeletionOfAll(const Lineage& lineage, absl::FunctionRef<bool(const v1::Writer&)> chosen) {
  Deletion deletion;
  for (const WriterRecord& writer : lineage.writers()) {
    if (chosen(writer.writer()) && FateOf(lineage.record(), writer.slot) == Fate::kShown) {
      deletion.add_slots(SlotNumber(writer.slot));
    }
  }
  return deletion;
}

// `lineage` is as it will be once the deletion is undone.
absl::StatusOr<RunView> RunThatComesBack(const Lineage& lineage, const Deletion& deletion) {
  absl::Status without_run =
      absl::FailedPreconditionError("the run that it belongs to is deleted; bring that back first");
  if (deletion.slots().empty()) return lineage.Run(0);
  // Side jobs are shown even where no attempt is.
  const auto took_its_run = [&](const Deletion& later) {
    return later.time_us() > deletion.time_us() && later.import_id().empty() &&
           later.undone_us() == 0 && lineage.AttemptIds().empty();
  };
  if (!deletion.import_id().empty() &&
      std::ranges::any_of(lineage.record().deletions(), took_its_run)) {
    return without_run;
  }
  const auto comes_back = [&](const WriterInfo& writer) {
    return std::ranges::binary_search(deletion.slots(), SlotNumber(writer.slot));
  };
  for (size_t i = 0; i < lineage.run_count(); ++i) {
    RunView run = lineage.Run(i);
    const auto own = std::ranges::find_if(run.writers, comes_back);
    if (own == run.writers.end()) continue;
    const auto repeats_it = [&](const WriterInfo& other) {
      return absl::ToUnixMicros(other.enrolled) >= deletion.time_us() && !comes_back(other) &&
             other.Imports(own->log_ids);
    };
    if (!deletion.import_id().empty() && std::ranges::any_of(run.writers, repeats_it)) {
      return absl::FailedPreconditionError(
          "its log has been imported again since, so the run would have points twice; undo that "
          "import first");
    }
    return run;
  }
  return without_run;
}

}  // namespace

absl::StatusOr<DeletedRun> DeletedRuns::Hide(
    const std::string& run_id, absl::FunctionRef<absl::StatusOr<Deletion>(const Lineage&)> choose,
    std::optional<absl::Time> as_of) {
  Store& store = catalog_.store();
  store.PrepareToFreeSpace();
  const std::string partition = RunPartition(run_id);
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(auto stored, GetRecord<RunRecord>(store, partition, Key(kRunTag)));
    RunRecord& run = stored.record;
    if (run.name().empty() || run.deleted_us() != 0 || run.hidden_us() != 0) {
      return absl::NotFoundError(absl::StrCat(Quoted(run.name()), " has just been deleted"));
    }
    // A run whose records are damaged can still be deleted.
    auto writers = ReadWriters(store, run_id);
    if (absl::IsDataLoss(writers.status())) writers = std::vector<WriterRecord>();
    OUTFEED_RETURN_IF_ERROR(writers.status());
    const absl::Time now = catalog_.Now();
    OUTFEED_ASSIGN_OR_RETURN(Deletion deletion, choose(Lineage(run_id, run, *writers, now)));
    deletion.set_time_us(NextEventTime(run, now));
    *run.add_deletions() = deletion;
    if (as_of.has_value() || Lineage(run_id, run, *writers, now).Run(0).writers.empty()) {
      run.set_hidden_us(absl::ToUnixMicros(as_of.value_or(now)));
    } else if (deletion.number() == 0 && deletion.import_id().empty()) {
      ClearStops("", run);  // From now on, side jobs are another run's.
    }

    DeletedRun deleted = DescribeDeletion(run_id, run, deletion);
    OUTFEED_RETURN_IF_ERROR(deleted.marker.Add(store));
    OUTFEED_ASSIGN_OR_RETURN(
        const bool set,
        store.CompareAndSet(partition, Key(kRunTag), stored.bytes, run.SerializeAsString()));
    if (!set) continue;
    OUTFEED_RETURN_IF_ERROR(catalog_.Holder(run.name()).status());
    return deleted;
  }
}

absl::StatusOr<DeletedRun> DeletedRuns::Delete(std::string_view name) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, catalog_.IdOf(name));
  const absl::StatusOr<RunView> found = catalog_.View(name);
  if (!found.ok() && !absl::IsDataLoss(found.status())) return found.status();
  const uint32_t number = found.ok() ? found->number : 0;
  return Hide(run_id, [&](const Lineage& lineage) -> absl::StatusOr<Deletion> {
    const std::optional<RunView> run = number == 0 ? lineage.Run(0) : lineage.Numbered(number);
    if (run.has_value()) return DeletionOf(lineage, *run);
    return absl::NotFoundError(absl::StrCat("there is no longer a run named ", Quoted(name)));
  });
}

absl::StatusOr<DeletedRun> DeletedRuns::DeleteAll(const std::string& run_id, absl::Time as_of) {
  const auto all = [](const Lineage& lineage) -> absl::StatusOr<Deletion> {
    return DeletionOfAll(lineage, [](const v1::Writer&) { return true; });
  };
  return Hide(run_id, all, as_of);
}

absl::StatusOr<DeletedRun> DeletedRuns::UndoImport(const RunView& run, std::string_view import_id) {
  const auto its_writers = [&](const Lineage& lineage) -> absl::StatusOr<Deletion> {
    Deletion deletion = DeletionOfAll(lineage, [&](const v1::Writer& writer) {
      return IsOfImport(writer.source().import_id(), import_id);
    });
    deletion.set_number(run.number);
    deletion.set_import_id(import_id);
    if (!deletion.slots().empty()) return deletion;
    return absl::NotFoundError(
        absl::StrCat("the run ", Quoted(run.name), " has no import ", Quoted(import_id)));
  };
  OUTFEED_ASSIGN_OR_RETURN(DeletedRun deleted, Hide(run.id, its_writers));
  // Side jobs share their alerts, so one that stayed open would swallow another's.
  OUTFEED_RETURN_IF_ERROR(watchdog::EraseAlerts(
      catalog_.store(), run.id,
      [&](const storage::Episode& episode) { return IsOfImport(episode.import_id(), import_id); }));
  return deleted;
}

absl::StatusOr<std::optional<DeletedRun>> DeletedRuns::Read(const DeletionMarker& marker) {
  OUTFEED_ASSIGN_OR_RETURN(RunRecord run, ReadRunRecord(catalog_.store(), marker.run_id));
  const Deletion* deletion = FindDeletion(run, marker);
  if (deletion == nullptr || !CanBeUndone(*deletion)) return std::nullopt;
  return DescribeDeletion(marker.run_id, run, *deletion);
}

absl::StatusOr<DeletedRun> DeletedRuns::Find(std::string_view name, std::string_view id) {
  int64_t time_us = 0;
  if (!id.empty() && (!absl::SimpleHexAtoi(id, &time_us) || time_us < 0)) return NoDeletedRun(name);
  OUTFEED_ASSIGN_OR_RETURN(
      const auto markers,
      ListDeletionMarkers(catalog_.store(), time_us, id.empty() ? INT64_MAX : time_us));
  for (const DeletionMarker& marker : markers | std::views::reverse) {
    const auto read = Read(marker);
    if (absl::IsDataLoss(read.status())) continue;
    OUTFEED_ASSIGN_OR_RETURN(const std::optional<DeletedRun> deleted, read);
    if (deleted.has_value() && deleted->name == name &&
        (!id.empty() || deleted->import_id.empty())) {
      return *deleted;
    }
  }
  return NoDeletedRun(name);
}

v1::DeletedRun DeletedRuns::Describe(const DeletedRun& deleted) const {
  v1::DeletedRun described;
  described.set_name(deleted.name);
  described.set_id(absl::StrCat(absl::Hex(deleted.marker.time_us)));
  described.set_deleted_time_ms(absl::ToUnixMillis(deleted.time()));
  described.set_expires_time_ms(absl::ToUnixMillis(deleted.time() + max_age()));
  described.set_import_id(deleted.import_id);
  return described;
}

// It takes the name before it shows the writers. So if it is cut short, the run is still listed
// among the deleted ones, and another call finishes the job.
absl::StatusOr<std::string> DeletedRuns::Undelete(const DeletedRun& deleted,
                                                  std::string_view new_name) {
  if (!new_name.empty()) OUTFEED_RETURN_IF_ERROR(CheckRunName(new_name));
  Store& store = catalog_.store();
  const std::string& run_id = deleted.marker.run_id;
  const auto change = [&](absl::FunctionRef<void(RunRecord&, Deletion&)> how, RunRecord& run) {
    Deletion* deletion = FindDeletion(run, deleted.marker);
    if (deletion == nullptr || !CanBeUndone(*deletion)) return NoDeletedRun(deleted.name);
    how(run, *deletion);
    return absl::OkStatus();
  };
  const auto update = [&](absl::FunctionRef<void(RunRecord&, Deletion&)> how) {
    return UpdateRecord<RunRecord>(store, RunPartition(run_id), Key(kRunTag),
                                   [&](RunRecord& run) { return change(how, run); });
  };

  OUTFEED_ASSIGN_OR_RETURN(const RunRecord before, ReadRunRecord(store, run_id));
  const std::string name(new_name.empty() ? before.name() : new_name);
  const auto show = [&](RunRecord& run, Deletion& deletion) {
    run.set_name(name);
    run.clear_hidden_us();
    deletion.set_undone_us(NextEventTime(run, catalog_.Now()));
  };
  RunRecord after = before;
  OUTFEED_RETURN_IF_ERROR(change(show, after));
  OUTFEED_ASSIGN_OR_RETURN(auto writers, ReadWriters(store, run_id));
  OUTFEED_ASSIGN_OR_RETURN(
      RunView run, RunThatComesBack(Lineage(run_id, after, std::move(writers), catalog_.Now()),
                                    *FindDeletion(after, deleted.marker)));

  OUTFEED_ASSIGN_OR_RETURN(const std::string holder, catalog_.Holder(before.name()));
  if (holder == run_id && name != before.name()) {
    return absl::FailedPreconditionError(
        absl::StrCat(Quoted(deleted.name),
                     " comes back among the other runs of its name, and needs no new one"));
  }
  for (const std::string& wanted : {name, run.name}) {
    const absl::StatusOr<std::string> other = catalog_.IdOf(wanted);
    if (other.ok() && *other != run_id) return NameInUse(wanted);
    if (!other.ok() && !absl::IsNotFound(other.status())) return other.status();
  }
  if (holder != run_id) {
    OUTFEED_RETURN_IF_ERROR(update([&](RunRecord& record, Deletion&) {
      record.set_name(name);
      record.clear_hidden_us();
    }));
    if (const absl::Status claimed = catalog_.Claim(name, run_id); !claimed.ok()) {
      OUTFEED_RETURN_IF_ERROR(update([&](RunRecord& record, Deletion&) {
        record.set_name(before.name());
        record.set_hidden_us(before.hidden_us());
      }));
      return absl::IsAlreadyExists(claimed) ? NameInUse(name) : claimed;
    }
  }
  OUTFEED_RETURN_IF_ERROR(update([&](RunRecord& record, Deletion& deletion) {
    deletion.set_undone_us(NextEventTime(record, catalog_.Now()));
  }));
  OUTFEED_RETURN_IF_ERROR(deleted.marker.Remove(store));
  return std::move(run.name);
}

absl::Status DeletedRuns::Purge(const DeletionMarker& marker) {
  Store& store = catalog_.store();
  store.PrepareToFreeSpace();
  RunRecord after;
  OUTFEED_RETURN_IF_ERROR(UpdateRecord<RunRecord>(
      store, RunPartition(marker.run_id), Key(kRunTag), [&](RunRecord& run) {
        if (run.deleted_us() == 0) {
          Deletion* deletion = FindDeletion(run, marker);
          if (deletion == nullptr || deletion->undone_us() != 0) return NoDeletedRun(run.name());
          if (deletion->purged_us() == 0)
            deletion->set_purged_us(absl::ToUnixMicros(catalog_.Now()));
        }
        if (run.hidden_us() != 0 && std::ranges::none_of(run.deletions(), CanBeUndone)) {
          RunRecord tombstone;
          tombstone.set_name(run.name());
          tombstone.set_created_us(run.created_us());
          tombstone.set_deleted_us(run.hidden_us());
          run = std::move(tombstone);
        }
        after = run;
        return absl::OkStatus();
      }));
  OUTFEED_RETURN_IF_ERROR(after.deleted_us() != 0 ? PurgeRun(store, marker.run_id)
                                                  : ErasePurgedWriters(marker.run_id, after));
  return marker.Remove(store);
}

// Their places in the rosters and their statuses stay, since the other runs are derived from them.
absl::Status DeletedRuns::ErasePurgedWriters(const std::string& run_id, const RunRecord& run) {
  Store& store = catalog_.store();
  const std::set<Slot> slots = PurgedSlots(run);
  std::map<uint32_t, std::set<uint8_t>> by_shard;
  for (const Slot slot : slots) by_shard[slot.shard].insert(slot.index);
  for (const auto& [number, indexes] : by_shard) {
    const ShardId shard = {run_id, number};
    OUTFEED_RETURN_IF_ERROR(sealer_.ErasePurged(run, shard));
    OUTFEED_RETURN_IF_ERROR(EraseParts(store, shard, indexes));
  }
  std::vector<KeyRange> records;
  for (const char tag : {kGapTag, kWriterConfigTag, kImportCutsTag}) {
    for (const Slot slot : slots) records.push_back(KeyRange::WithPrefix(SlotKey(tag, slot)));
  }
  OUTFEED_RETURN_IF_ERROR(store.Delete(RunPartition(run_id), records));

  OUTFEED_ASSIGN_OR_RETURN(const Lineage lineage, catalog_.ReadLineage(run_id));
  const std::vector<std::string_view> launch_ids = lineage.LaunchIds();
  std::set<std::string> attempt_ids;
  for (size_t i = 0; i < launch_ids.size(); ++i) {
    if (slots.contains(lineage.writers()[i].slot)) attempt_ids.emplace(launch_ids[i]);
  }
  attempt_ids.erase("");
  OUTFEED_RETURN_IF_ERROR(watchdog::EraseRawTensors(store, run_id, attempt_ids));
  return watchdog::EraseAlerts(store, run_id, [&](const storage::Episode& episode) {
    return attempt_ids.contains(episode.attempt_id());
  });
}

absl::Status DeletedRuns::Settle(const DeletionMarker& marker) {
  OUTFEED_ASSIGN_OR_RETURN(RunRecord run, ReadRunRecord(catalog_.store(), marker.run_id));
  const Deletion* deletion = FindDeletion(run, marker);
  if (run.deleted_us() != 0 || (deletion != nullptr && deletion->purged_us() != 0)) {
    return Purge(marker);
  }
  const bool is_needless =
      deletion == nullptr ? catalog_.Now() - absl::FromUnixMicros(marker.time_us) > kLongestDeletion
                          : deletion->undone_us() != 0;
  return is_needless ? marker.Remove(catalog_.store()) : absl::OkStatus();
}

}  // namespace outfeed
