#include "server/watchdog/rank_progress.h"

#include <algorithm>
#include <array>
#include <utility>

#include "server/runs/lifetime.h"
#include "server/runs/roster.h"
#include "server/store/record.h"
#include "server/watchdog/alerts/keys.h"

namespace outfeed::watchdog {
namespace {

using storage::RankProgress;
using storage::RankProgressGroup;

// Publishes ours before it reads theirs. Of two servers that do so together, one then sees both.
absl::StatusOr<ProgressByRank> Exchange(Store& store, const RunView& run, uint64_t server,
                                        const ProgressByRank& own) {
  const std::string& attempt_id = run.attempts.back().id;
  std::map<std::string, RankProgressGroup> groups;
  for (const auto& [rank, progress] : own) {
    RankProgressGroup& group = groups[ProgressKey(server, rank / kRanksPerGroup, attempt_id)];
    group.set_attempt_id(attempt_id);
    *group.add_ranks() = progress;
  }
  for (const auto& entry : groups) {
    OUTFEED_RETURN_IF_ERROR(UpdateRecord<RankProgressGroup>(
        store, RunPartition(run.id), entry.first, [&](RankProgressGroup& stored) {
          stored = entry.second;
          return absl::OkStatus();
        }));
  }
  ProgressByRank theirs;
  OUTFEED_RETURN_IF_ERROR(ScanRecords<RankProgressGroup>(
      store, RunPartition(run.id), KeyRange::WithPrefix(ProgressPrefix()),
      [&](std::string_view key, RankProgressGroup group) {
        if (group.attempt_id() != attempt_id || groups.contains(std::string(key))) return;
        for (RankProgress& progress : *group.mutable_ranks()) {
          RankProgress& known = theirs[progress.rank()];
          MergeProgress(std::move(progress), known);
        }
      }));
  return theirs;
}

}  // namespace

void MergeProgress(RankProgress from, RankProgress& into) {
  if (from.heard_us() >= into.heard_us()) from.Swap(&into);
  into.set_has_logged(into.has_logged() || from.has_logged());
  into.set_logged_us(std::max(into.logged_us(), from.logged_us()));
  into.set_moved_us(std::max(into.moved_us(), from.moved_us()));
  into.set_strides(std::max(into.strides(), from.strides()));
  into.set_longest_stride(std::max(into.longest_stride(), from.longest_stride()));
  into.set_longest_pause_us(std::max(into.longest_pause_us(), from.longest_pause_us()));
  if (from.has_step() && (!into.has_step() || from.step() > into.step()))
    into.set_step(from.step());
}

absl::StatusOr<std::vector<RankState>> GatherRanks(Store& store, const RunView& run,
                                                   const v1::Attempt& attempt, uint64_t server,
                                                   ProgressByRank own, absl::Duration their_age) {
  ProgressByRank theirs;
  if (store.shared()) {
    OUTFEED_ASSIGN_OR_RETURN(theirs, Exchange(store, run, server, own));
  }
  std::vector<RankState> ranks;
  ranks.reserve(attempt.ranks_size());
  for (const v1::RankStatus& stored : attempt.ranks()) {
    RankState& rank = ranks.emplace_back(RankState{stored.state(), std::move(own[stored.rank()])});
    if (const auto other = theirs.find(stored.rank()); other != theirs.end()) {
      if (other->second.heard_us() > rank.progress.heard_us()) rank.age = their_age;
      MergeProgress(std::move(other->second), rank.progress);
    }
    // A rank that has left this server may be on another that has yet to say so.
    if (store.shared() && !rank.progress.connected()) rank.age = their_age;
    rank.progress.set_rank(stored.rank());
    if (stored.last_seen_time_ms() * 1000 > rank.progress.heard_us()) {
      rank.progress.set_heard_us(stored.last_seen_time_ms() * 1000);
      rank.progress.set_connected(true);
      rank.age = std::max(rank.age, kHeartbeatInterval);
    }
  }
  return ranks;
}

absl::Status DeleteProgress(Store& store, std::string_view run_id) {
  return store.Delete(RunPartition(run_id), std::array{KeyRange::WithPrefix(ProgressPrefix())});
}

}  // namespace outfeed::watchdog
