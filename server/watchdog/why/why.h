#ifndef OUTFEED_SERVER_WATCHDOG_WHY_WHY_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_WHY_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/base/call.h"
#include "server/runs/run_view.h"
#include "server/series/blobs.h"
#include "server/watchdog/rules/rules.h"
#include "server/watchdog/why/loss_search.h"

namespace outfeed::watchdog {

// Answers GetWhy, but for `raw_tensor_id`. `attempt_id` is one of the run's, or empty for the side
// jobs. `others` are the scalars besides losses that count if they stay non-finite. Any thread may
// call it, and it blocks. ABORTED means that sealing has removed something meanwhile; ask again.
absl::Status FindWhy(BlobCache& blobs, const Call& call, const RunView& run,
                     std::string_view attempt_id, const Rules& rules, const SeriesNames& others,
                     v1::GetWhyResponse& why);

// The message for the other fields of `why`. `microbatches` is how many the origin's step had.
std::string TellWhy(const v1::GetWhyResponse& why, bool has_tensors, bool loss_recovered,
                    uint32_t microbatches);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_WHY_H_
