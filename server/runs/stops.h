// The requests to stop that the record of a name's runs holds.

#ifndef OUTFEED_SERVER_RUNS_STOPS_H_
#define OUTFEED_SERVER_RUNS_STOPS_H_

#include <optional>
#include <string_view>

#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"

namespace outfeed {

// The stop that a rule made for this attempt.
std::optional<v1::Stop> RuleStopOf(const storage::RunRecord& record, std::string_view attempt_id);

// The stop that holds for the writers of an attempt, or for side jobs if `attempt_id` is empty.
std::optional<v1::Stop> StopFor(const storage::RunRecord& record, std::string_view attempt_id);

// A stop by hand of any attempt that made the run's curves. It holds for those that resume it.
std::optional<v1::Stop> StopByHandOf(const storage::RunRecord& record, const RunView& run);
bool HasStopByHand(const storage::RunRecord& record);

// An attempt keeps the first stop that a rule made. Returns that one.
v1::Stop StopByRule(std::string_view attempt_id, const v1::Stop& stop, storage::RunRecord& record);

void StopByHand(std::string_view attempt_id, std::string_view reason, storage::RunRecord& record);

void ClearStops(std::string_view attempt_id, storage::RunRecord& record);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_STOPS_H_
