#include "server/runs/stops.h"

#include <algorithm>
#include <ranges>

namespace outfeed {
namespace {

using storage::AttemptStop;
using storage::RunRecord;

constexpr int kMaxStops = 64;

std::optional<std::string> Find(const RunRecord& record, std::string_view attempt_id,
                                bool by_hand) {
  for (const AttemptStop& stop : record.attempt_stops()) {
    if (stop.attempt_id() == attempt_id && stop.by_hand() == by_hand) return stop.reason();
  }
  return std::nullopt;
}

// Returns whether there was one.
bool Remove(std::string_view attempt_id, bool by_hand, RunRecord& record) {
  auto& stops = *record.mutable_attempt_stops();
  const auto own = std::find_if(stops.begin(), stops.end(), [&](const AttemptStop& stop) {
    return stop.attempt_id() == attempt_id && stop.by_hand() == by_hand;
  });
  if (own == stops.end()) return false;
  stops.erase(own);
  return true;
}

void Add(std::string_view attempt_id, std::string_view reason, bool by_hand, RunRecord& record) {
  if (record.attempt_stops_size() >= kMaxStops)
    record.mutable_attempt_stops()->DeleteSubrange(0, 1);
  AttemptStop& stop = *record.add_attempt_stops();
  stop.set_attempt_id(attempt_id);
  stop.set_reason(reason);
  stop.set_by_hand(by_hand);
}

}  // namespace

std::optional<std::string> RuleStopOf(const RunRecord& record, std::string_view attempt_id) {
  if (record.has_rule_stop() && record.rule_stop_attempt_id() == attempt_id) {
    return record.rule_stop().reason();
  }
  return Find(record, attempt_id, /*by_hand=*/false);
}

std::optional<std::string> StopReasonFor(const RunRecord& record, std::string_view attempt_id) {
  if (auto reason = Find(record, attempt_id, /*by_hand=*/true)) return reason;
  return record.has_stop() ? record.stop().reason() : RuleStopOf(record, attempt_id);
}

std::optional<std::string> StopByHandOf(const RunRecord& record, const RunView& run) {
  for (const AttemptInfo& attempt : run.attempts | std::views::reverse) {
    if (!attempt.supersedes) continue;
    if (auto reason = Find(record, attempt.id, /*by_hand=*/true)) return reason;
  }
  return std::nullopt;
}

bool HasStopByHand(const RunRecord& record) {
  const auto& stops = record.attempt_stops();
  return std::any_of(stops.begin(), stops.end(), [](const auto& stop) { return stop.by_hand(); });
}

std::string StopByRule(std::string_view attempt_id, std::string_view reason, RunRecord& record) {
  if (auto known = RuleStopOf(record, attempt_id)) return *std::move(known);
  Add(attempt_id, reason, /*by_hand=*/false, record);
  return std::string(reason);
}

void StopByHand(std::string_view attempt_id, std::string_view reason, RunRecord& record) {
  if (Find(record, attempt_id, /*by_hand=*/true) == reason) return;
  Remove(attempt_id, /*by_hand=*/true, record);
  Add(attempt_id, reason, /*by_hand=*/true, record);
}

void ClearStops(std::string_view attempt_id, RunRecord& record) {
  bool cleared = Remove(attempt_id, /*by_hand=*/true, record);
  cleared |= Remove(attempt_id, /*by_hand=*/false, record);
  if (record.has_rule_stop() && record.rule_stop_attempt_id() == attempt_id) {
    record.clear_rule_stop();
    cleared = true;
  }
  if (cleared) record.set_stops_cleared(record.stops_cleared() + 1);
}

}  // namespace outfeed
