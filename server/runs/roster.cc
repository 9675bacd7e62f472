#include "server/runs/roster.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "server/runs/attempts.h"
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

absl::StatusOr<Rosters> ReadGroup(Store& store, std::string_view run_id, uint32_t rank) {
  const uint32_t first = FirstShardOf(rank);
  return Read(store, run_id, {Key(kRosterTag, first), Key(kRosterTag, first + kShardsPerGroup)});
}

WriterInfo::Kind KindOf(const v1::Writer& writer) {
  if (writer.kind() == v1::WRITER_KIND_CHILD) return WriterInfo::Kind::kChild;
  return writer.kind() == v1::WRITER_KIND_SIDE_JOB ? WriterInfo::Kind::kSideJob
                                                   : WriterInfo::Kind::kRank;
}

void Fill(const Rosters& rosters, RunView& view) {
  std::vector<const storage::Member*> members;
  for (const auto& [shard, roster] : rosters) {
    view.shards[shard].resize(roster.record.members_size());
    for (int slot = 0; slot < roster.record.members_size(); ++slot) {
      const storage::Member& member = roster.record.members(slot);
      const v1::Writer& writer = member.writer();
      members.push_back(&member);
      view.writers.push_back({.id = writer.id(),
                              .seat = {shard, static_cast<uint8_t>(slot)},
                              .kind = KindOf(writer),
                              .rank = writer.rank(),
                              .started = absl::FromUnixMicros(writer.start_time_us()),
                              .enrolled = absl::FromUnixMicros(member.enrolled_us()),
                              .host = writer.host(),
                              .pid = writer.pid()});
    }
  }
  AttemptGrouping grouping = GroupIntoAttempts(members);
  view.attempts = std::move(grouping.attempts);
  for (size_t i = 0; i < members.size(); ++i) view.writers[i].attempt = grouping.attempt_of[i];
  std::ranges::sort(view.writers, {}, [](const WriterInfo& writer) {
    return std::tie(writer.attempt, writer.rank, writer.started, writer.seat);
  });
  for (size_t i = 0; i < view.writers.size(); ++i) {
    const Seat seat = view.writers[i].seat;
    view.shards[seat.shard][seat.slot] = i;
  }
}

}  // namespace

absl::StatusOr<Seat> TakeSeat(Store& store, std::string_view run_id,
                              const storage::Member& member) {
  const v1::Writer& writer = member.writer();
  const uint32_t first = FirstShardOf(writer.rank());
  const uint32_t end = first + kShardsPerGroup;
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(Rosters rosters, ReadGroup(store, run_id, writer.rank()));
    for (const auto& [shard, roster] : rosters) {
      for (int slot = 0; slot < roster.record.members_size(); ++slot) {
        const v1::Writer& seated = roster.record.members(slot).writer();
        if (seated.id() == writer.id() && seated.rank() == writer.rank()) {
          return Seat{shard, static_cast<uint8_t>(slot)};
        }
      }
    }
    // The first with room, not the last: a scan may have read one just before it filled up.
    uint32_t shard = first;
    while (rosters[shard].record.members_size() == kSlotsPerShard) ++shard;
    if (shard == end) return absl::ResourceExhaustedError("the run has too many writers");

    Stored<storage::Roster>& roster = rosters[shard];
    const Seat seat{shard, static_cast<uint8_t>(roster.record.members_size())};
    *roster.record.add_members() = member;
    OUTFEED_ASSIGN_OR_RETURN(const bool set,
                             store.CompareAndSet(RunPartition(run_id), Key(kRosterTag, shard),
                                                 roster.bytes, roster.record.SerializeAsString()));
    if (set) return seat;
  }
}

absl::Status ReadRosters(Store& store, RunView& view) {
  OUTFEED_ASSIGN_OR_RETURN(const Rosters rosters,
                           Read(store, view.id, KeyRange::WithPrefix(Key(kRosterTag))));
  Fill(rosters, view);
  return absl::OkStatus();
}

absl::Status ReadRostersNear(Store& store, uint32_t rank, RunView& view) {
  OUTFEED_ASSIGN_OR_RETURN(Rosters rosters, ReadGroup(store, view.id, rank));
  if (rank >= kRanksPerGroup) {
    OUTFEED_ASSIGN_OR_RETURN(Rosters first, ReadGroup(store, view.id, 0));
    rosters.merge(first);
  }
  Fill(rosters, view);
  return absl::OkStatus();
}

}  // namespace outfeed
