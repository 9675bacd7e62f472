// Reading the steps that came before a failure.

#ifndef OUTFEED_SERVER_WATCHDOG_WHY_LEAD_UP_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_LEAD_UP_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>

#include "server/series/stream_reader.h"
#include "server/watchdog/rules/history.h"

namespace outfeed::watchdog {

using ValuesByStep = std::map<int64_t, double>;

// Both ends are included.
inline Box Steps(int64_t low, int64_t high) {
  Box box = Box::Everything();
  box.step = {low, high};
  return box;
}

// For StreamReader::Walk.
inline absl::StatusOr<bool> OpenEveryPiece(const Piece&) { return false; }

// Adds the stream's last steps before `step`, each with its highest finite `measure`.
template <typename Kind, typename Measure>
absl::Status AddLeadUp(const StreamReader<Kind>& reader, int64_t step, Measure measure,
                       ValuesByStep& lead_up) {
  constexpr size_t kMaxSteps = 64;
  const auto add = [&](const typename Kind::Record& record) {
    const double value = measure(record);
    if (!std::isfinite(value)) return;
    double& kept = lead_up.try_emplace(record.step, value).first->second;
    kept = std::max(kept, value);
    if (lead_up.size() > kMaxSteps) lead_up.erase(lead_up.begin());
  };
  const int64_t lowest = reader.stream().extent.step.low;
  // Steps may be far apart, so it looks further and further back until it has enough.
  double reach = kMaxSteps;
  for (int64_t end = step; end > lowest && lead_up.size() < kMaxSteps / 2; reach *= 8) {
    const bool is_all = reach >= std::min(StepsBetween(lowest, end), 0x1p62);
    const int64_t begin = is_all ? lowest : end - static_cast<int64_t>(reach);
    OUTFEED_RETURN_IF_ERROR(reader.Walk(Steps(begin, end - 1), OpenEveryPiece, add));
    end = begin;
  }
  return absl::OkStatus();
}

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_LEAD_UP_H_
