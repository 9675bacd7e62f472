// While `outfeed-server copy-store` fills a shared store, the jobs of the runs that it brings must
// wait. They would otherwise begin those runs anew, and the copy would be refused.

#ifndef OUTFEED_SERVER_RUNS_COPY_HOLDS_H_
#define OUTFEED_SERVER_RUNS_COPY_HOLDS_H_

#include <set>
#include <string>

#include "absl/status/status.h"
#include "outfeed/v1/ingest.pb.h"
#include "server/store/store.h"

namespace outfeed {

// A hold lasts until it is released, so also while a copy that was cut short awaits its next try.
absl::Status HoldNames(Store& store, const std::set<std::string>& names);
absl::Status ReleaseNames(Store& store, const std::set<std::string>& names);

// UNAVAILABLE if the writer's name is held; or if the writer comes from another store and this one
// has no run yet, as just before a copy begins.
absl::Status CheckNotHeld(Store& store, const v1::Hello& hello);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_COPY_HOLDS_H_
