#include "server/runs/run_status.h"

#include <algorithm>
#include <span>

#include "server/runs/lifetime.h"
#include "server/runs/records.pb.h"

namespace outfeed {
namespace {

struct RankStatus {
  const WriterInfo* writer = nullptr;
  Lifetime life;
};

v1::RunState StateOf(const RankStatus& rank) {
  const storage::WriterStatus& status = *rank.writer->status;
  if (rank.life.lost) return v1::RUN_STATE_LOST;
  if (!status.has_end()) return v1::RUN_STATE_RUNNING;
  if (rank.life.finished) return v1::RUN_STATE_FINISHED;
  return status.end().outcome() == v1::OUTCOME_FAILED ? v1::RUN_STATE_FAILED
                                                      : v1::RUN_STATE_STOPPED;
}

v1::RunState StateOf(std::span<const RankStatus> ranks) {
  for (const v1::RunState state :
       {v1::RUN_STATE_FAILED, v1::RUN_STATE_STOPPED, v1::RUN_STATE_RUNNING, v1::RUN_STATE_LOST}) {
    if (std::ranges::any_of(ranks,
                            [&](const RankStatus& rank) { return StateOf(rank) == state; })) {
      return state;
    }
  }
  return v1::RUN_STATE_FINISHED;
}

// When one rank dies, the others fail for want of it. One that the kernel kills says nothing.
void AddFirstFailure(std::span<const RankStatus> ranks, v1::Attempt& attempt) {
  const RankStatus* first = nullptr;
  for (const RankStatus& rank : ranks) {
    const v1::RunState state = StateOf(rank);
    const bool vanished =
        state != v1::RUN_STATE_STOPPED && !rank.life.finished && rank.life.is_exact;
    if (state != v1::RUN_STATE_FAILED && !vanished) continue;
    if (first == nullptr || rank.life.ended < first->life.ended) first = &rank;
  }
  if (first == nullptr) return;
  attempt.set_failed_rank(first->writer->rank);
  attempt.set_failure(StateOf(*first) == v1::RUN_STATE_FAILED
                          ? first->writer->status->end().message()
                          : "it vanished before any other failed, as when a process is killed for "
                            "its memory or a node goes down");
}

v1::Attempt Describe(const AttemptInfo& info, std::span<const RankStatus> ranks) {
  v1::Attempt attempt;
  attempt.set_id(info.id);
  attempt.set_start_time_ms(absl::ToUnixMillis(info.started));
  attempt.set_world_size(info.world_size);
  attempt.set_restart_count(info.restart_count);
  if (info.resume_step.has_value()) attempt.set_resume_step(*info.resume_step);
  attempt.set_state(StateOf(ranks));
  for (const RankStatus& rank : ranks) {
    v1::RankStatus& described = *attempt.add_ranks();
    described.set_rank(rank.writer->rank);
    described.set_state(StateOf(rank));
    described.set_message(rank.writer->status->end().message());
    described.set_last_seen_time_ms(absl::ToUnixMillis(rank.life.last_seen));
    described.set_host(rank.writer->host);
    described.set_pid(rank.writer->pid);
  }
  if (attempt.state() == v1::RUN_STATE_FAILED) AddFirstFailure(ranks, attempt);
  return attempt;
}

}  // namespace

RunStatus StatusOf(const RunView& run, absl::Time now) {
  RunStatus status{.updated = run.created};
  std::vector<std::vector<RankStatus>> attempts(run.attempts.size());
  for (const WriterInfo& writer : run.writers) {
    const RankStatus rank = {&writer, LifetimeOf(writer, now)};
    status.updated = std::max(status.updated, rank.life.last_seen);
    if (writer.kind != WriterInfo::Kind::kRank) continue;
    // Where one launch opened a rank twice, the writer that ends last speaks for it.
    std::vector<RankStatus>& ranks = attempts[writer.attempt];
    if (ranks.empty() || ranks.back().writer->rank != writer.rank) {
      ranks.push_back(rank);
    } else if (rank.life.ended >= ranks.back().life.ended) {
      ranks.back() = rank;
    }
  }
  for (size_t i = 0; i < attempts.size(); ++i) {
    status.state = status.attempts.emplace_back(Describe(run.attempts[i], attempts[i])).state();
  }
  return status;
}

}  // namespace outfeed
