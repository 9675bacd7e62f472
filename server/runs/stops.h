// The requests to stop that a run's record holds.

#ifndef OUTFEED_SERVER_RUNS_STOPS_H_
#define OUTFEED_SERVER_RUNS_STOPS_H_

#include <optional>
#include <string>
#include <string_view>

#include "server/runs/records.pb.h"

namespace outfeed {

// The stop that was made for this one attempt.
std::optional<storage::AttemptStop> AttemptStopOf(const storage::RunRecord& run,
                                                  std::string_view attempt_id);

// The stop that holds for the writers of an attempt, or for side jobs if `attempt_id` is empty.
std::optional<std::string> StopReasonFor(const storage::RunRecord& run,
                                         std::string_view attempt_id);

// An attempt that is stopped already keeps its stop. Returns the reason that now holds.
std::string StopAttempt(const storage::AttemptStop& stop, storage::RunRecord& run);

void ClearAttemptStop(std::string_view attempt_id, storage::RunRecord& run);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_STOPS_H_
