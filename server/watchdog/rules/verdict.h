#ifndef OUTFEED_SERVER_WATCHDOG_RULES_VERDICT_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_VERDICT_H_

namespace outfeed::watchdog {

// What one rule makes of one point or tensor.
struct Verdict {
  // An undecided one neither begins an episode nor helps to end it.
  enum Kind { kFine, kUndecided, kFault };

  Kind kind = kUndecided;
  // Of a fault: what was seen, the bound that it passed, what was usual, and for how many points
  // or steps it has lasted.
  double value = 0;
  double limit = 0;
  double baseline = 0;
  double length = 0;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_VERDICT_H_
