#ifndef OUTFEED_SERVER_RUNS_LIFETIME_H_
#define OUTFEED_SERVER_RUNS_LIFETIME_H_

#include "absl/time/time.h"
#include "server/runs/run_view.h"

namespace outfeed {

// A living writer is recorded this often, and counts as lost after this much silence.
inline constexpr absl::Duration kHeartbeatInterval = absl::Seconds(15);
inline constexpr absl::Duration kLostAfter = absl::Seconds(60);

// How long a writer lived, as far as its status tells.
struct Lifetime {
  absl::Time last_seen;
  // The infinite future while it lives. A writer whose stream has closed counts as ended then,
  // until it comes back.
  absl::Time ended = absl::InfiniteFuture();
  // Or else `ended` is only its last sign of life, which it may have outlived by
  // kHeartbeatInterval.
  bool is_exact = true;
  // It said that it had done its work.
  bool finished = false;
  // It went without a word, and so long ago that it is not expected back.
  bool lost = false;

  bool lives() const { return ended == absl::InfiniteFuture(); }
};

Lifetime LifetimeOf(const WriterInfo& writer, absl::Time now);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_LIFETIME_H_
