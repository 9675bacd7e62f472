#ifndef OUTFEED_SERVER_WATCHDOG_WHY_LOSS_SEARCH_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_LOSS_SEARCH_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "server/watchdog/rules/rules.h"
#include "server/watchdog/why/lead_up.h"

namespace outfeed::watchdog {

using SeriesNames = std::set<std::string, std::less<>>;

// The gravest kind of failure among the scalars, its first step, and who had it there.
struct BadLosses {
  // "Lasts" is to the end of the series. "Beside life" is while a total loss was still finite, as a
  // part with no samples does, or a mean of the whole run that one batch has spoilt.
  enum Kind { kTrainingLossLasts, kLossLasts, kOtherLasts, kLossPassed, kLastsBesideLife, kNone };

  Kind kind = kNone;
  int64_t step = Interval::kMax;
  std::map<const WriterInfo*, v1::NonFiniteValue> of_writer;
  // Of the first of those writers.
  ValuesByStep lead_up;
  // The first that the run lived through, and the last step at which a training loss did.
  std::optional<v1::NonFiniteValue> passed;
  int64_t last_passed_step = Interval::kMin;
};

// Looks through one attempt's stored losses, and `others`. Those count only if they last.
absl::StatusOr<BadLosses> FindBadLosses(BlobCache& blobs, const Call& call, const RunView& run,
                                        size_t attempt, const Rules& rules,
                                        const SeriesNames& others);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_LOSS_SEARCH_H_
