#include "server/runs/lifetime.h"

#include <algorithm>

#include "server/runs/records.pb.h"

namespace outfeed {

Lifetime LifetimeOf(const WriterInfo& writer, absl::Time now) {
  const storage::WriterStatus& status = *writer.status;
  Lifetime life{std::max(writer.enrolled, absl::FromUnixMicros(status.last_seen_us()))};
  const v1::Outcome outcome = status.end().outcome();
  if (status.has_end() && outcome != v1::OUTCOME_LOST) {
    const int64_t told_us = status.end().time_us();
    life.ended = told_us == 0 ? life.last_seen : absl::FromUnixMicros(told_us);
    life.finished = outcome != v1::OUTCOME_FAILED && outcome != v1::OUTCOME_STOPPED;
    return life;
  }
  // The last heartbeat may be an interval older than the last message.
  life.lost = status.has_end() || now - life.last_seen > kLostAfter + kHeartbeatInterval;
  if (!life.lost && !status.closed()) return life;

  // Whoever delivers a dead writer's spool is seen in its place, which is no sign of its life.
  absl::Time last_sign =
      std::max(writer.started, absl::FromUnixMicros(status.activity().last_logged_us()));
  if (!status.has_end()) last_sign = std::max(last_sign, life.last_seen);
  const absl::Time closed = absl::FromUnixMicros(status.closed_us());
  life.is_exact = status.closed() || closed >= last_sign;
  life.ended = life.is_exact ? closed : last_sign;
  return life;
}

}  // namespace outfeed
