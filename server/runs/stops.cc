#include "server/runs/stops.h"

#include <algorithm>

namespace outfeed {
namespace {

constexpr int kMaxAttemptStops = 64;

}  // namespace

std::optional<storage::AttemptStop> AttemptStopOf(const storage::RunRecord& run,
                                                  std::string_view attempt_id) {
  for (const storage::AttemptStop& stop : run.attempt_stops()) {
    if (stop.attempt_id() == attempt_id) return stop;
  }
  if (!run.has_rule_stop() || run.rule_stop_attempt_id() != attempt_id) return std::nullopt;
  storage::AttemptStop stop;
  stop.set_reason(run.rule_stop().reason());
  return stop;
}

std::optional<std::string> StopReasonFor(const storage::RunRecord& run,
                                         std::string_view attempt_id) {
  if (run.has_stop() && std::ranges::count(run.spared_attempt_ids(), attempt_id) == 0) {
    return run.stop().reason();
  }
  const std::optional<storage::AttemptStop> stop = AttemptStopOf(run, attempt_id);
  if (!stop.has_value()) return std::nullopt;
  return stop->reason();
}

std::string StopAttempt(const storage::AttemptStop& stop, storage::RunRecord& run) {
  if (const auto known = AttemptStopOf(run, stop.attempt_id())) return known->reason();
  if (run.attempt_stops_size() >= kMaxAttemptStops) {
    run.mutable_attempt_stops()->DeleteSubrange(0, 1);
  }
  *run.add_attempt_stops() = stop;
  return stop.reason();
}

void ClearAttemptStop(std::string_view attempt_id, storage::RunRecord& run) {
  if (run.rule_stop_attempt_id() == attempt_id) run.clear_rule_stop();
  auto& stops = *run.mutable_attempt_stops();
  const auto own = std::find_if(stops.begin(), stops.end(),
                                [&](const auto& stop) { return stop.attempt_id() == attempt_id; });
  if (own != stops.end()) stops.erase(own);
  run.set_stops_cleared(run.stops_cleared() + 1);
}

}  // namespace outfeed
