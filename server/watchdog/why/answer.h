// Puts the cause, the first non-finite value and the alerts together into one answer.

#ifndef OUTFEED_SERVER_WATCHDOG_WHY_ANSWER_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_ANSWER_H_

#include <cstdint>
#include <span>

#include "outfeed/v1/run.pb.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/watchdog/rules/records.pb.h"

namespace outfeed::watchdog {

struct Faults {
  // Empty for the side jobs.
  v1::Attempt attempt;
  // All of the attempt's, with `symptom_of`.
  std::span<const v1::Alert> alerts;
  // The number of the alert whose fault is asked about, or 0 if there is none.
  uint64_t leader = 0;
  // Whether that is about a non-finite value.
  bool is_non_finite = false;
  std::span<const storage::Note* const> notes;
};

// `why` is as FindWhy left it. This adds its cause and its incident, and completes its message.
void CompleteWhy(const Faults& faults, v1::GetWhyResponse& why);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_ANSWER_H_
