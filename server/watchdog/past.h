// Reads back what a writer's rules were shown before this server took it on. So they keep nothing
// in the store, and yet go on after a restart, a move to another server, or a resume.

#ifndef OUTFEED_SERVER_WATCHDOG_PAST_H_
#define OUTFEED_SERVER_WATCHDOG_PAST_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "outfeed/v1/batch.pb.h"
#include "server/runs/run_view.h"
#include "server/series/blobs.h"
#include "server/watchdog/rules/rules.h"

namespace outfeed::watchdog {

struct Past {
  // The scalars that its rank logged in earlier attempts of the run, as far as they still hold.
  v1::Batch resumed;
  v1::Batch own;
};

struct PastOf {
  // Absent if it has stored nothing.
  std::optional<Slot> slot;
  uint32_t rank = 0;
  // Empty unless it is a rank.
  std::string_view attempt_id;
  // Where it goes on from those earlier attempts, if nothing stored says so.
  int64_t first_step = 0;
};

// The cost is bounded, however long the run: a long curve is sampled, and past some thousands of
// series the rest are left out. It blocks.
absl::StatusOr<Past> ReadPast(BlobCache& blobs, RunView run, const PastOf& writer,
                              const Rules& rules);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_PAST_H_
