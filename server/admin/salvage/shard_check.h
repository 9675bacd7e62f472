// Whether a shard holds all that it refers to, and making it so again.

#ifndef OUTFEED_SERVER_ADMIN_SALVAGE_SHARD_CHECK_H_
#define OUTFEED_SERVER_ADMIN_SALVAGE_SHARD_CHECK_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "outfeed/v1/writer.pb.h"
#include "server/store/layout.h"
#include "server/store/store.h"

namespace outfeed {

// Something of one writer's that is gone.
struct Loss {
  uint8_t slot = 0;
  // For people.
  std::string what;
  // As far as is known.
  uint64_t first_batch = 0;
  uint64_t last_batch = 0;
  v1::Tally size;
};

struct ShardFindings {
  std::vector<Loss> losses;
  // One more than the highest slot that has data.
  size_t slots = 0;
  // The points and tensor summaries of the chunks that were read.
  uint64_t records = 0;
};

// Reads every sealed record. With `repair`, it also rewrites the shard without what is gone, and
// closes the holes of its journal; nothing else may be using the store.
absl::StatusOr<ShardFindings> CheckShard(Store& store, const ShardId& shard, bool repair);

// Finds a shard's evaluation records that lack their scores, emissions or examples. With `repair`
// it removes them, since they would fail or stall every query of their name.
absl::Status CheckEvaluations(Store& store, const ShardId& shard, bool repair,
                              std::vector<Loss>& losses);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_SALVAGE_SHARD_CHECK_H_
