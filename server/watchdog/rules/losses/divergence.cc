// A training loss stays for `patience` steps at `limit` times its best, beyond its noise, and much
// of the way back to its start; or it blows up, unless it has been given more patience than usual.

#include <limits>

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::divergence {

constexpr double kNever = std::numeric_limits<double>::infinity();
// So many more points above the bar than below it are no chance.
constexpr uint32_t kLead = 5;
constexpr double kBlowUpFactor = 20;
constexpr uint32_t kBlowUpPoints = 3;
constexpr double kFirstPoints = 10;
constexpr double kPointsToKnowNoise = 12;

// The window that sets the lowest bar.
struct Best {
  LossTrend::Moments window;
  double relative_noise = 0;

  // A few points may be low by chance, the more so the noisier they are.
  bool is_known() const { return window.count > 16 * relative_noise * relative_noise; }
  double deviation() const {
    const double spread = window.count < 8 ? 0 : window.squared_deviations() / window.count;
    return std::max(std::sqrt(spread), relative_noise * std::abs(window.mean()));
  }
  double level() const { return window.mean() + 2 * deviation() / std::sqrt(window.count); }
};

struct State {
  uint32_t restarts = 0;
  Best best;
  // Under this limit.
  double limit = 0;
  double bar = kNever;
  double blow_up = kNever;
  double before_blow_up = 0;
  uint32_t lead = 0;
  double lead_since = 0;
  uint32_t points_blown_up = 0;
  bool jumps_about = false;
};

double BarOf(const Context& context, const LossTrend& trend, const Best& best) {
  if (!best.is_known() || trend.HoversAboutZero(best.level())) return kNever;
  const double size = std::abs(best.level());
  const double fall = trend.start() - best.level();
  const double deviation = best.deviation();
  // A loss with a high floor, as a language model's, has made most of its fall in its first steps.
  const double much =
      best.level() > std::abs(trend.start()) / 6 ? std::min(fall / 2, 0.8 * size) : fall / 2;
  double factor = context.limit();
  // Or else it has yet to show that it is a loss that falls.
  const bool has_fallen = fall > 3 * deviation;
  if (!has_fallen) factor *= std::exp(std::min(3.0, 8 * deviation / size));
  return best.level() + std::max({(factor - 1) * size, 2 * deviation,
                                  context.history.census.has_restarted() ? fall : much});
}

void Review(const Context& context, const LossTrend& trend, State& state) {
  if (state.restarts != trend.restarts()) state = {trend.restarts()};
  if (trend.points() < kPointsToKnowNoise) {
    state.best.relative_noise = std::max(state.best.relative_noise, trend.relative_noise());
  }
  state.limit = context.limit();
  state.bar = BarOf(context, trend, state.best);
  if (!trend.has_new_window() || trend.points() < 3) return;
  const Best latest = {trend.Windows(1, 0), trend.relative_noise()};
  if (const double bar = BarOf(context, trend, latest); bar < state.bar) {
    state.best = latest;
    state.bar = bar;
  }
}

// Far above where it began and all that it has been.
double BlowUpBar(const Context& context, const LossTrend& trend, const Best& best,
                 bool should_fall) {
  if (trend.points() == 0 || context.patience() > kRule.patience) return kNever;
  // No loss grows so much by rights, even one that may rise.
  const double start = trend.points() < kFirstPoints ? trend.first() : trend.start();
  const double huge =
      std::max(1e6, context.limit()) * std::max({1.0, std::abs(start), std::abs(trend.first())});
  if (!should_fall || trend.has_touched_zero() || trend.first() <= 0) return huge;
  const double factor = std::max(kBlowUpFactor, context.limit());
  if (trend.points() < kFirstPoints) return factor * trend.first();
  const double usual = best.is_known() ? best.level() + best.deviation() : trend.start();
  return std::max(trend.start(), factor * usual);
}

void OnLoss(const Context& context, const LossEvent& loss) {
  const LossTrend& trend = loss.trend;
  State& state = context.SeriesState<State>(loss, loss.slot);
  const bool is_early = trend.points() < kFirstPoints;
  if (trend.has_new_window() || is_early || loss.value > state.bar ||
      state.limit != context.limit()) {
    Review(context, trend, state);
  }
  const bool should_fall = context.Covers(context.history.census.ShouldFall(loss.role));
  if (!should_fall) state.bar = kNever;
  if (state.points_blown_up == 0) {
    state.blow_up = BlowUpBar(context, trend, state.best, should_fall);
    state.before_blow_up =
        state.best.is_known() && !is_early ? state.best.window.mean() : trend.first();
  }
  loss.ShowNextAbove(std::min(state.bar, state.blow_up));
  if (is_early || state.lead > 0 || loss.value > std::min(state.bar, state.blow_up))
    loss.ShowNext();
  const auto fail = [&](double bar, double earlier, const std::string& lasting) {
    if (Finding* found = context.Fail(loss, {"value", loss.value, bar, earlier})) {
      found->Say(Shown(loss.name), " is diverging: it is ", Brief(loss.value), " ", Place(*found),
                 ", far above its earlier ", Brief(earlier), " for ", lasting, ".");
    }
  };

  // In a loss that jumps about, the first point may have been low by chance.
  state.jumps_about |= is_early && loss.value < std::min(state.blow_up, trend.previous() / 2);
  const bool has_blown_up = loss.value > state.blow_up && !(is_early && state.jumps_about);
  state.points_blown_up = has_blown_up ? state.points_blown_up + 1 : 0;
  if (state.points_blown_up >= kBlowUpPoints &&
      (!is_early || std::max(loss.value, trend.previous()) > 5 * state.blow_up)) {
    return fail(state.blow_up, state.before_blow_up,
                absl::StrCat(Counted(state.points_blown_up, "point"), " in a row"));
  }

  const bool is_above = loss.value > state.bar;
  if (state.lead == 0) state.lead_since = trend.steps();
  state.lead = is_above ? std::min(state.lead + 1, 2 * kLead) : std::max(state.lead, 1U) - 1;
  if (!is_above) return context.Pass(loss);
  const double steps = trend.steps() - state.lead_since + 1;
  if (state.lead >= std::min(kLead, context.patience()) && steps >= context.patience()) {
    fail(state.bar, state.best.window.mean(), "at least " + Counted(steps, "step"));
  }
}

const RuleType kRule = {.name = "divergence",
                        .per_series = true,
                        .troubles = kUnsteady,
                        .leads_to = kStuck,
                        .limit = 1.3,
                        .least_limit = 1,
                        .patience = 20,
                        .judges_any_loss = true,
                        .on_loss = OnLoss};

}  // namespace outfeed::watchdog::divergence
