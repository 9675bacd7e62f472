#include "server/runs/roster.h"

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using Rosters = std::map<uint32_t, Stored<storage::Roster>>;

absl::StatusOr<Rosters> Read(Store& store, std::string_view run_id, const KeyRange& range) {
  Rosters rosters;
  OUTFEED_RETURN_IF_ERROR(store.Scan(
      RunPartition(run_id), {&range, 1}, [&](std::string_view key, std::string_view value) {
        rosters[ByteReader(key.substr(1)).BigEndian<uint32_t>()].bytes = value;
        return true;
      }));
  for (auto& [shard, roster] : rosters) {
    OUTFEED_ASSIGN_OR_RETURN(roster.record, ParseRecord<storage::Roster>(*roster.bytes));
    if (std::cmp_greater(roster.record.members_size(), kSlotsPerShard)) return Damaged("a roster");
  }
  return rosters;
}

uint32_t FirstShardOf(uint32_t rank) { return rank / kRanksPerGroup * kShardsPerGroup; }

// Of the records with this tag, those of one rank's group.
KeyRange GroupRange(char tag, uint32_t rank) {
  const uint32_t first = FirstShardOf(rank);
  return {Key(tag, first), Key(tag, first + kShardsPerGroup)};
}

WriterInfo::Kind KindOf(const v1::Writer& writer) {
  if (writer.kind() == v1::WRITER_KIND_CHILD) return WriterInfo::Kind::kChild;
  return writer.kind() == v1::WRITER_KIND_SIDE_JOB ? WriterInfo::Kind::kSideJob
                                                   : WriterInfo::Kind::kRank;
}

void AddMembers(Rosters rosters, std::vector<WriterRecord>& writers) {
  for (auto& [shard, roster] : rosters) {
    for (int slot = 0; slot < roster.record.members_size(); ++slot) {
      writers.push_back(
          {{shard, static_cast<uint8_t>(slot)}, std::move(*roster.record.mutable_members(slot))});
    }
  }
}

}  // namespace

absl::StatusOr<Slot> TakeSlot(Store& store, std::string_view run_id,
                              const storage::Member& member) {
  const v1::Writer& writer = member.writer();
  const uint32_t first = FirstShardOf(writer.rank());
  const uint32_t end = first + kShardsPerGroup;
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(Rosters rosters,
                             Read(store, run_id, GroupRange(kRosterTag, writer.rank())));
    for (const auto& [shard, roster] : rosters) {
      for (int slot = 0; slot < roster.record.members_size(); ++slot) {
        const v1::Writer& enrolled = roster.record.members(slot).writer();
        if (enrolled.id() == writer.id() && enrolled.rank() == writer.rank()) {
          return Slot{shard, static_cast<uint8_t>(slot)};
        }
      }
    }
    // The first with room, not the last: a scan may have read one just before it filled up.
    uint32_t shard = first;
    while (rosters[shard].record.members_size() == kSlotsPerShard) ++shard;
    if (shard == end) return absl::ResourceExhaustedError("the run has too many writers");

    Stored<storage::Roster>& roster = rosters[shard];
    const Slot slot{shard, static_cast<uint8_t>(roster.record.members_size())};
    *roster.record.add_members() = member;
    OUTFEED_ASSIGN_OR_RETURN(const bool set,
                             store.CompareAndSet(RunPartition(run_id), Key(kRosterTag, shard),
                                                 roster.bytes, roster.record.SerializeAsString()));
    if (set) return slot;
  }
}

WriterInfo WriterRecord::Describe() const {
  return {.id = writer().id(),
          .slot = slot,
          .kind = KindOf(writer()),
          .rank = writer().rank(),
          .started = absl::FromUnixMicros(writer().start_time_us()),
          .enrolled = absl::FromUnixMicros(member.enrolled_us()),
          .host = writer().host(),
          .pid = writer().pid(),
          .import_id = writer().source().import_id(),
          .log_ids = {writer().source().log_ids().begin(), writer().source().log_ids().end()},
          .tracked = member.tracked(),
          .status = status};
}

absl::StatusOr<std::vector<WriterRecord>> ReadWriters(Store& store, std::string_view run_id,
                                                      std::optional<uint32_t> near_rank) {
  const auto ranges = [&](char tag) -> std::vector<KeyRange> {
    if (!near_rank.has_value()) return {KeyRange::WithPrefix(Key(tag))};
    if (*near_rank < kRanksPerGroup) return {GroupRange(tag, 0)};
    return {GroupRange(tag, 0), GroupRange(tag, *near_rank)};
  };
  std::vector<WriterRecord> writers;
  for (const KeyRange& range : ranges(kRosterTag)) {
    OUTFEED_ASSIGN_OR_RETURN(Rosters rosters, Read(store, run_id, range));
    AddMembers(std::move(rosters), writers);
  }
  std::map<Slot, storage::WriterStatus> statuses;
  for (const KeyRange& range : ranges(kWriterStatusTag)) {
    OUTFEED_RETURN_IF_ERROR(
        ScanRecords<storage::WriterStatus>(store, RunPartition(run_id), range,
                                           [&](std::string_view key, storage::WriterStatus status) {
                                             statuses[SlotOfKey(key)] = std::move(status);
                                           }));
  }
  for (WriterRecord& writer : writers) {
    writer.status = std::make_shared<storage::WriterStatus>(std::move(statuses[writer.slot]));
  }
  return writers;
}

absl::Status ReadSlots(Store& store, RunView& view) {
  OUTFEED_ASSIGN_OR_RETURN(Rosters rosters,
                           Read(store, view.id, KeyRange::WithPrefix(Key(kRosterTag))));
  std::vector<WriterRecord> writers;
  AddMembers(std::move(rosters), writers);
  for (const WriterRecord& writer : writers) {
    view.writers.push_back(writer.Describe());
    view.shards[writer.slot.shard].resize(writer.slot.index + 1);
  }
  view.IndexWriters();
  return absl::OkStatus();
}

Slot SlotOfKey(std::string_view key) {
  ByteReader reader(key.substr(1));
  return {reader.BigEndian<uint32_t>(), reader.BigEndian<uint8_t>()};
}

}  // namespace outfeed
