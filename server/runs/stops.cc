#include "server/runs/stops.h"

#include <algorithm>
#include <ranges>

namespace outfeed {
namespace {

using storage::AttemptStop;
using storage::RunRecord;

constexpr int kMaxStops = 64;

std::optional<v1::Stop> Find(const RunRecord& record, std::string_view attempt_id, bool by_hand) {
  for (const AttemptStop& stop : record.attempt_stops()) {
    if (stop.attempt_id() != attempt_id || stop.by_hand() != by_hand) continue;
    v1::Stop found;
    found.set_reason(stop.reason());
    found.set_rule(stop.rule());
    if (stop.has_rank()) found.set_rank(stop.rank());
    return found;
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

AttemptStop& Add(std::string_view attempt_id, std::string_view reason, bool by_hand,
                 RunRecord& record) {
  if (record.attempt_stops_size() >= kMaxStops)
    record.mutable_attempt_stops()->DeleteSubrange(0, 1);
  AttemptStop& stop = *record.add_attempt_stops();
  stop.set_attempt_id(attempt_id);
  stop.set_reason(reason);
  stop.set_by_hand(by_hand);
  return stop;
}

}  // namespace

std::optional<v1::Stop> RuleStopOf(const RunRecord& record, std::string_view attempt_id) {
  if (record.has_rule_stop() && record.rule_stop_attempt_id() == attempt_id) {
    return record.rule_stop();
  }
  return Find(record, attempt_id, /*by_hand=*/false);
}

std::optional<v1::Stop> StopFor(const RunRecord& record, std::string_view attempt_id) {
  if (auto stop = Find(record, attempt_id, /*by_hand=*/true)) return stop;
  return record.has_stop() ? record.stop() : RuleStopOf(record, attempt_id);
}

std::optional<v1::Stop> StopByHandOf(const RunRecord& record, const RunView& run) {
  for (const AttemptInfo& attempt : run.attempts | std::views::reverse) {
    if (!attempt.supersedes) continue;
    if (auto stop = Find(record, attempt.id, /*by_hand=*/true)) return stop;
  }
  return std::nullopt;
}

bool HasStopByHand(const RunRecord& record) {
  const auto& stops = record.attempt_stops();
  return std::any_of(stops.begin(), stops.end(), [](const auto& stop) { return stop.by_hand(); });
}

v1::Stop StopByRule(std::string_view attempt_id, const v1::Stop& stop, RunRecord& record) {
  if (auto known = RuleStopOf(record, attempt_id)) return *std::move(known);
  AttemptStop& stored = Add(attempt_id, stop.reason(), /*by_hand=*/false, record);
  stored.set_rule(stop.rule());
  if (stop.has_rank()) stored.set_rank(stop.rank());
  return stop;
}

void StopByHand(std::string_view attempt_id, std::string_view reason, RunRecord& record) {
  const std::optional<v1::Stop> known = Find(record, attempt_id, /*by_hand=*/true);
  if (known.has_value() && known->reason() == reason) return;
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
