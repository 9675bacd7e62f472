#include "server/admin/salvage/run_check.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/random/random.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "formats/text/quote.h"
#include "server/admin/salvage/shard_check.h"
#include "server/runs/catalog.h"
#include "server/runs/deletions.h"
#include "server/runs/roster.h"
#include "server/runs/tally.h"
#include "server/series/sealer.h"
#include "server/store/embedded_store.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

// What the store has of one run, whichever of its records are left.
struct Traces {
  // That leads to it in the catalogue.
  std::string name;
  std::set<uint32_t> shards;
};

absl::StatusOr<std::map<std::string, Traces>> FindRuns(Store& store,
                                                       std::span<const std::string> partitions) {
  std::map<std::string, Traces> runs;
  for (const std::string& partition : partitions) {
    const std::vector<std::string> parts = absl::StrSplit(partition, '/');
    if (parts.size() < 2 || !partition.starts_with(RunPartition(""))) continue;
    Traces& traces = runs[parts[1]];
    uint32_t shard = 0;
    if (parts.size() == 3 && absl::SimpleAtoi(parts[2], &shard)) traces.shards.insert(shard);
  }
  OUTFEED_RETURN_IF_ERROR(ScanRecords<storage::NameRecord>(
      store, kCatalogPartition, KeyRange::WithPrefix(Key(kNameTag)),
      [&](std::string_view key, const storage::NameRecord& held) {
        if (!held.run_id().empty()) runs[held.run_id()].name = key.substr(1);
      }));
  return runs;
}

class RunChecker {
 public:
  RunChecker(Store& store, const std::string& id, const Traces& traces, bool repair,
             RunFindings& findings)
      : store_(store), traces_(traces), repair_(repair), findings_(findings), run_{.id = id} {}

  absl::Status Run(std::span<const KeyRange> lost_keys) {
    OUTFEED_ASSIGN_OR_RETURN(const auto record, ReadRunRecord(store_, run_.id));
    if (record.deleted_us() != 0) return repair_ ? Purge() : absl::OkStatus();
    OUTFEED_RETURN_IF_ERROR(ReadSlots(store_, run_));
    // A crash leaves such a one just before it gets its name.
    if (traces_.name.empty() && traces_.shards.empty() && run_.shards.empty()) {
      return absl::OkStatus();
    }
    if (record.hidden_us() == 0) {
      ++findings_.runs;
      OUTFEED_RETURN_IF_ERROR(CheckName(record.name()));
    } else {
      run_.name = record.name();
    }
    // Without its marker, a deleted run could be neither brought back nor purged.
    for (const storage::Deletion& deletion : record.deletions()) {
      if (!repair_ || deletion.undone_us() != 0) continue;
      OUTFEED_RETURN_IF_ERROR((DeletionMarker{deletion.time_us(), run_.id}.Add(store_)));
    }

    const size_t losses_before = findings_.losses.size();
    for (const uint32_t number : traces_.shards) {
      const ShardId shard = {run_.id, number};
      OUTFEED_ASSIGN_OR_RETURN(ShardFindings found, CheckShard(store_, shard, repair_));
      OUTFEED_RETURN_IF_ERROR(CheckEvaluations(store_, shard, repair_, found.losses));
      findings_.records += found.records;
      OUTFEED_RETURN_IF_ERROR(CheckRoster(number, found.slots));
      for (const Loss& loss : found.losses) {
        // A purge was under way.
        if (loss.first_batch > 0 && FateOf(record, {number, loss.slot}) == Fate::kPurged) continue;
        OUTFEED_RETURN_IF_ERROR(Note(number, loss));
      }
    }
    // A shard's losses can mostly be named, and those of the run's own records cannot.
    const bool named = findings_.losses.size() > losses_before;
    const std::string partition = RunPartition(run_.id);
    if (!Touches(lost_keys, named ? FullKey(partition, "") : partition)) return absl::OkStatus();
    return Note(run_.shards.empty() ? 0 : run_.shards.begin()->first,
                {.what = absl::StrCat(named ? "" : "nothing that can be named, but ",
                                      "perhaps its last batches, config, tags, state, alerts or "
                                      "raw tensors")});
  }

 private:
  absl::Status Purge() {
    for (const uint32_t shard : traces_.shards) {
      OUTFEED_RETURN_IF_ERROR(
          store_.Delete(ShardId{run_.id, shard}.partition(), std::array{KeyRange::All()}));
    }
    return PurgeRun(store_, run_.id);
  }

  // The run's record and the catalogue each make up for the other.
  absl::Status CheckName(const std::string& recorded) {
    run_.name = recorded.empty() ? traces_.name : recorded;
    if (!recorded.empty() && !traces_.name.empty()) return absl::OkStatus();
    const std::string spare = absl::StrCat("salvaged/", run_.id);
    if (run_.name.empty()) run_.name = spare;
    if (repair_) {
      absl::Status claimed = Claim();
      if (absl::IsAlreadyExists(claimed)) {
        run_.name = spare;
        claimed = Claim();
      }
      OUTFEED_RETURN_IF_ERROR(claimed);
    }
    Report("a record of its name");
    return absl::OkStatus();
  }

  absl::Status Claim() {
    OUTFEED_RETURN_IF_ERROR(UpdateRecord<storage::NameRecord>(
        store_, kCatalogPartition, absl::StrCat(Key(kNameTag), run_.name), [&](auto& held) {
          if (held.run_id().empty()) held.set_run_id(run_.id);
          return held.run_id() == run_.id ? absl::OkStatus() : absl::AlreadyExistsError(run_.name);
        }));
    return UpdateRecord<storage::RunRecord>(
        store_, RunPartition(run_.id), Key(kRunTag), [&](auto& record) {
          record.set_name(run_.name);
          if (record.created_us() == 0) record.set_created_us(absl::ToUnixMicros(absl::Now()));
          return absl::OkStatus();
        });
  }

  // Data is read only through a slot, so writers that lost theirs come back as side jobs.
  absl::Status CheckRoster(uint32_t shard, size_t slots) {
    const size_t enrolled = run_.shards.contains(shard) ? run_.shards[shard].size() : 0;
    if (slots <= enrolled) return absl::OkStatus();
    Report(absl::StrCat("the ranks and attempts of ", slots - enrolled, " of its writers"));
    if (!repair_) return absl::OkStatus();
    const int64_t now_us = absl::ToUnixMicros(absl::Now());
    OUTFEED_RETURN_IF_ERROR(UpdateRecord<storage::Roster>(
        store_, RunPartition(run_.id), Key(kRosterTag, shard), [&](auto& roster) {
          for (size_t slot = enrolled; slot < slots; ++slot) {
            storage::Member& member = *roster.add_members();
            member.set_enrolled_us(now_us);
            v1::Writer& writer = *member.mutable_writer();
            writer.set_id(absl::StrCat("salvaged-", shard, "-", slot));
            writer.set_kind(v1::WRITER_KIND_SIDE_JOB);
            writer.set_rank(shard / kShardsPerGroup * kRanksPerGroup);
            writer.set_start_time_us(now_us);
          }
          return absl::OkStatus();
        }));
    run_ = {.id = run_.id, .name = run_.name};
    return ReadSlots(store_, run_);
  }

  absl::Status Note(uint32_t shard, const Loss& loss) {
    const WriterInfo* writer = run_.WriterAt({shard, loss.slot});
    const bool known = writer != nullptr && loss.first_batch > 0;
    Report(known ? absl::StrCat(loss.what, ", of rank ", writer->rank) : loss.what);
    if (!repair_) return absl::OkStatus();
    storage::GapRecord gap;
    gap.set_first_number(loss.first_batch);
    gap.set_last_number(loss.last_batch);
    AddCounts(loss.size, gap);
    gap.set_reason(absl::StrCat("damage to the server's store took ", loss.what));
    // With a nonce, since several gaps may begin at one batch.
    const std::string key =
        Key(kGapTag, shard, loss.slot, loss.first_batch, absl::Uniform<uint64_t>(random_));
    return store_.Insert(
        std::array{Store::Entry{RunPartition(run_.id), key, gap.SerializeAsString()}});
  }

  void Report(std::string_view what) {
    findings_.losses.push_back(absl::StrCat(Quoted(run_.name), " lost ", what));
  }

  Store& store_;
  const Traces& traces_;
  const bool repair_;
  RunFindings& findings_;
  RunView run_;
  absl::BitGen random_;
};

absl::StatusOr<RunFindings> VisitRuns(Store& store, std::span<const std::string> partitions,
                                      std::span<const KeyRange> lost_keys, bool repair) {
  OUTFEED_ASSIGN_OR_RETURN(const auto runs, FindRuns(store, partitions));
  RunFindings findings;
  for (const auto& [id, traces] : runs) {
    OUTFEED_RETURN_IF_ERROR(RunChecker(store, id, traces, repair, findings).Run(lost_keys));
  }
  return findings;
}

}  // namespace

bool Touches(std::span<const KeyRange> ranges, std::string_view prefix) {
  const KeyRange keys = KeyRange::WithPrefix(prefix);
  return std::ranges::any_of(ranges, [&](const KeyRange& range) {
    return range.begin < keys.end && keys.begin < range.end;
  });
}

absl::StatusOr<RunFindings> CheckRuns(Store& store, std::span<const std::string> partitions) {
  return VisitRuns(store, partitions, {}, /*repair=*/false);
}

absl::StatusOr<RunFindings> RepairRuns(Store& store, std::span<const std::string> partitions,
                                       std::span<const KeyRange> lost_keys) {
  return VisitRuns(store, partitions, lost_keys, /*repair=*/true);
}

}  // namespace outfeed
