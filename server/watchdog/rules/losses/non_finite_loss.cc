// A loss is NaN or infinite.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::non_finite_loss {

bool Selects(const Context& context, const ScalarSeries& series) {
  return context.rule.Covers(series.name, series.is_loss());
}

void OnScalar(const Context& context, const Event& loss) {
  if (std::isfinite(loss.value)) return context.Pass(loss);
  if (Finding* found = context.Fail(loss, {"value", loss.value})) {
    found->phase = v1::PHASE_LOSS;
    found->Say(Shown(loss.name), " became ", Brief(loss.value), " ", Place(*found), ".");
  }
}

const RuleType kRule = {.name = "non_finite_loss",
                        .per_series = true,
                        .priority = 3,
                        .action = "stop",
                        .only_non_finite = true,
                        .selects = Selects,
                        .on_scalar = OnScalar};

}  // namespace outfeed::watchdog::non_finite_loss
