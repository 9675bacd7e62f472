#ifndef OUTFEED_SERVER_ADMIN_SALVAGE_EVALUATION_CHECK_H_
#define OUTFEED_SERVER_ADMIN_SALVAGE_EVALUATION_CHECK_H_

#include <vector>

#include "absl/status/status.h"
#include "server/admin/salvage/shard_check.h"

namespace outfeed {

// Finds a shard's evaluation records that lack their scores, emissions or examples. With `repair`
// it removes them, since they would fail or stall every query of their name.
absl::Status CheckEvaluations(Store& store, const ShardId& shard, bool repair,
                              std::vector<Loss>& losses);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_SALVAGE_EVALUATION_CHECK_H_
