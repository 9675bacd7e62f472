#ifndef OUTFEED_SERVER_WATCHDOG_WHY_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/api/call.h"
#include "server/runs/run_view.h"
#include "server/series/blobs.h"
#include "server/watchdog/rules.h"

namespace outfeed::watchdog {

// Answers GetWhy, but for `raw_tensor_id`. It goes by the summaries of chunks, and opens only those
// that hold something non-finite. Any thread may call it, and it blocks. ABORTED means that sealing
// has removed something since it began; ask again.
absl::Status FindWhy(BlobCache& blobs, const Call& call, const RunView& run,
                     std::string_view attempt_id, const Rules& rules, v1::GetWhyResponse& why);

absl::Status UnknownAttempt(const RunView& run, std::string_view attempt_id);

// The message for the other fields of `why`.
std::string TellWhy(const v1::GetWhyResponse& why, bool has_tensors);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_H_
