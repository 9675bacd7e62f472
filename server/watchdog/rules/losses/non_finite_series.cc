// A scalar that is no loss stays NaN or infinite for `patience` points, after it had been finite.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::non_finite_series {

// A loss scaler skips steps until it has halved its scale enough, at most about so many.
constexpr double kSkippedSteps = 20;

bool Selects(const Rule& rule, std::string_view name, ScalarRole role) {
  const bool is_ours = name.starts_with("system/") || name.starts_with("watch/");
  return rule.Covers(name, role == ScalarRole::kGradientNorm || !(IsLoss(role) || is_ours));
}

void OnScalar(const Context& context, const ScalarEvent& point) {
  const ScalarSeries& series = point.series;
  if (series.bad_points == 0) return context.Pass(point);
  // Some metrics are NaN whenever they have no samples.
  if (series.bad_points < context.patience() || series.bad_points / 2 < series.most_bad_points)
    return;
  const bool is_bad = series.role == ScalarRole::kGradientNorm
                          ? StepsBetween(series.first_bad_step, point.step) >= kSkippedSteps ||
                                series.bad_points > kSkippedSteps || context.patience() == 1
                          : series.was_finite();
  if (!is_bad) return;
  if (Finding* found = context.Fail(point, {"value", point.value})) {
    found->phase = v1::PHASE_LOSS;
    found->alert.set_step(series.first_bad_step);
    found->Say(Shown(point.name), " became ", Brief(series.first_bad_value), " ", Place(*found),
               ", and has stayed so for ", Counted(series.bad_points, "point"), ".");
  }
}

const RuleType kRule = {.name = "non_finite_series",
                        .per_series = true,
                        .priority = 2,
                        .troubles = kNonFinite,
                        .patience = 5,
                        .only_non_finite = true,
                        .selects = Selects,
                        .on_scalar = OnScalar};

}  // namespace outfeed::watchdog::non_finite_series
