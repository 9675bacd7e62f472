#ifndef OUTFEED_SERVER_RUNS_RUN_STATUS_H_
#define OUTFEED_SERVER_RUNS_RUN_STATUS_H_

#include <vector>

#include "absl/time/time.h"
#include "outfeed/v1/run.pb.h"
#include "server/runs/run_view.h"

namespace outfeed {

// How a run and its attempts stand, as their writers' statuses tell.
struct RunStatus {
  v1::RunState state = v1::RUN_STATE_FINISHED;
  absl::Time updated;
  // Without their configs.
  std::vector<v1::Attempt> attempts;
};

RunStatus StatusOf(const RunView& run, absl::Time now);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_RUN_STATUS_H_
