#include "server/runs/writer_status.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>

#include "server/runs/user_text.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using storage::WriterStatus;

constexpr int kMaxGapsListed = 1000;

Seat SeatOfKey(std::string_view key) {
  ByteReader reader(key.substr(1));
  return {reader.BigEndian<uint32_t>(), reader.BigEndian<uint8_t>()};
}

template <typename Change>
absl::Status UpdateStatus(Store& store, const Enrolment& writer, Change change) {
  return UpdateRecord<WriterStatus>(store, RunPartition(writer.run_id),
                                    Key(kWriterStatusTag, writer.seat.shard, writer.seat.slot),
                                    [&](WriterStatus& status) {
                                      change(status);
                                      return absl::OkStatus();
                                    });
}

v1::RunState StateOf(const WriterStatus& status, absl::Duration silence) {
  if (!status.has_end()) {
    // The last sighting may be an interval older than the last message.
    return silence > kLostAfter + kSightingInterval ? v1::RUN_STATE_LOST : v1::RUN_STATE_RUNNING;
  }
  switch (status.end().outcome()) {
    case v1::OUTCOME_FAILED:
      return v1::RUN_STATE_FAILED;
    case v1::OUTCOME_STOPPED:
      return v1::RUN_STATE_STOPPED;
    case v1::OUTCOME_LOST:
      return v1::RUN_STATE_LOST;
    default:
      return v1::RUN_STATE_FINISHED;
  }
}

v1::RunState StateOf(const v1::Attempt& attempt) {
  for (const v1::RunState state :
       {v1::RUN_STATE_FAILED, v1::RUN_STATE_STOPPED, v1::RUN_STATE_RUNNING, v1::RUN_STATE_LOST}) {
    const auto has_it = [&](const v1::RankStatus& rank) { return rank.state() == state; };
    if (std::ranges::any_of(attempt.ranks(), has_it)) return state;
  }
  return v1::RUN_STATE_FINISHED;
}

v1::Attempt Describe(const AttemptInfo& info) {
  v1::Attempt attempt;
  attempt.set_id(info.id);
  attempt.set_start_time_ms(absl::ToUnixMillis(info.started));
  attempt.set_world_size(info.world_size);
  attempt.set_restart_count(info.restart_count);
  if (info.resume_step.has_value()) attempt.set_resume_step(*info.resume_step);
  return attempt;
}

// OUTCOME_LOST is only a guess by whoever found the spool, perhaps a copy of it. Told that it has
// ended, the writer itself would discard what it has still to send.
bool HasOwnEnd(const WriterStatus& status) {
  return status.has_end() && status.end().outcome() != v1::OUTCOME_LOST;
}

}  // namespace

absl::StatusOr<bool> RecordSighting(Store& store, const Enrolment& writer, absl::Time now) {
  bool ended = false;
  OUTFEED_RETURN_IF_ERROR(UpdateStatus(store, writer, [&](WriterStatus& status) {
    ended = HasOwnEnd(status);
    if (now - absl::FromUnixMicros(status.last_seen_us()) >= kSightingInterval / 2) {
      status.set_last_seen_us(absl::ToUnixMicros(now));
    }
  }));
  return ended;
}

absl::Status RecordEnd(Store& store, const Enrolment& writer, const v1::End& end, absl::Time now) {
  return UpdateStatus(store, writer, [&](WriterStatus& status) {
    if (HasOwnEnd(status)) return;
    status.set_last_seen_us(absl::ToUnixMicros(now));
    status.mutable_end()->set_outcome(end.outcome());
    status.mutable_end()->set_message(Truncated(end.message(), kMaxMessageBytes));
  });
}

absl::Status RecordGap(Store& store, const Enrolment& writer, const storage::GapRecord& gap) {
  storage::GapRecord kept = gap;
  kept.set_reason(Truncated(gap.reason(), kMaxMessageBytes));
  return store.Insert(
      std::array{Store::Entry{RunPartition(writer.run_id),
                              Key(kGapTag, writer.seat.shard, writer.seat.slot, gap.first_number()),
                              kept.SerializeAsString()}});
}

absl::StatusOr<RunStatus> ReadRunStatus(Store& store, const RunView& run, absl::Time now) {
  std::map<Seat, WriterStatus> statuses;
  OUTFEED_RETURN_IF_ERROR(ScanRecords<WriterStatus>(store, RunPartition(run.id),
                                                    KeyRange::WithPrefix(Key(kWriterStatusTag)),
                                                    [&](std::string_view key, WriterStatus status) {
                                                      statuses[SeatOfKey(key)] = std::move(status);
                                                    }));

  RunStatus result{.updated = run.created};
  for (const AttemptInfo& attempt : run.attempts) result.attempts.push_back(Describe(attempt));
  for (const WriterInfo& writer : run.writers) {
    const WriterStatus& status = statuses[writer.seat];
    const absl::Time seen = std::max(writer.enrolled, absl::FromUnixMicros(status.last_seen_us()));
    result.updated = std::max(result.updated, seen);
    if (writer.kind != WriterInfo::Kind::kRank) continue;

    // Where one launch opened a rank twice, the later writer speaks for it.
    auto& ranks = *result.attempts[writer.attempt].mutable_ranks();
    if (ranks.empty() || ranks.rbegin()->rank() != writer.rank) ranks.Add();
    v1::RankStatus& rank = *ranks.rbegin();
    rank.set_rank(writer.rank);
    rank.set_state(StateOf(status, now - seen));
    rank.set_message(status.end().message());
    rank.set_last_seen_time_ms(absl::ToUnixMillis(seen));
    rank.set_host(writer.host);
    rank.set_pid(writer.pid);
  }
  for (v1::Attempt& attempt : result.attempts) {
    attempt.set_state(StateOf(attempt));
    result.state = attempt.state();
  }
  return result;
}

absl::Status ReadGaps(Store& store, const RunView& run, v1::GetRunResponse& response) {
  return ScanRecords<storage::GapRecord>(
      store, RunPartition(run.id), KeyRange::WithPrefix(Key(kGapTag)),
      [&](std::string_view key, const storage::GapRecord& record) {
        const WriterInfo* writer = run.WriterAt(SeatOfKey(key));
        if (writer == nullptr) return;
        response.set_gap_count(response.gap_count() + 1);
        if (response.gaps_size() == kMaxGapsListed) return;
        v1::Gap& gap = *response.add_gaps();
        gap.set_writer_id(writer->id);
        gap.set_attempt_id(run.AttemptIdOf(*writer));
        gap.set_rank(writer->rank);
        gap.set_first_number(record.first_number());
        gap.set_last_number(record.last_number());
        gap.set_points(record.points());
        gap.set_tensors(record.tensors());
        gap.set_evaluations(record.evaluations());
        gap.set_reason(record.reason());
      });
}

}  // namespace outfeed
