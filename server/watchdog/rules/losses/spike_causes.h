#ifndef OUTFEED_SERVER_WATCHDOG_RULES_LOSSES_SPIKE_CAUSES_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_LOSSES_SPIKE_CAUSES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "server/watchdog/rules/diagnosis.h"
#include "server/watchdog/rules/history.h"

namespace outfeed::watchdog {

struct Spike {
  std::string name;
  // Of the point before it, and its own.
  int64_t step_before = 0;
  int64_t step = 0;
  // Whether the next point, if that has come, was back under this.
  double usual_up_to = 0;
  std::optional<bool> has_passed;
};

// What went with it, as far as the history shows by now.
std::optional<Diagnosis> DiagnoseSpike(const History& history, const Spike& spike);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_LOSSES_SPIKE_CAUSES_H_
