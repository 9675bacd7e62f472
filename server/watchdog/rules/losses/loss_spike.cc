// A training loss jumps by `limit` times its usual swing, and half of the way back to its start.

#include "server/watchdog/rules/events.h"
#include "server/watchdog/rules/losses/spike_causes.h"

namespace outfeed::watchdog::loss_spike {

constexpr double kLeastPoints = 6;
constexpr double kLeastRise = 1.0 / 3;
// Nine points in ten lie within so many standard deviations.
constexpr double kSwing = 1.65;

// The watcher may probe a large model's layers only so much later.
constexpr double kStepsToExplain = 30;

// The latest whose cause is not known yet.
using Unexplained = std::optional<Spike>;

void Explain(const Context& context, int64_t step) {
  Unexplained& spike = context.WriterState<Unexplained>();
  if (!spike.has_value()) return;
  const std::optional<Diagnosis> cause = DiagnoseSpike(context.history, *spike);
  Finding* aside =
      cause ? context.episodes.AddAside(context.rule, {spike->name, spike->step}) : nullptr;
  if (aside != nullptr) *aside->alert.mutable_cause() = cause->ToCause();
  if (cause.has_value() || StepsBetween(spike->step, step) > kStepsToExplain) spike.reset();
}

void OnReport(const Context& context, const ReportEvent& event) { Explain(context, event.step); }

void OnLoss(const Context& context, const LossEvent& loss) {
  const LossTrend& trend = loss.trend;
  const double level = trend.level();
  if (context.episodes.MayBeOpen(context.rule)) {
    Unexplained& spike = context.WriterState<Unexplained>();
    if (spike.has_value() && spike->name == loss.name && !spike->has_passed.has_value()) {
      spike->has_passed = loss.value < spike->usual_up_to;
      Explain(context, loss.step);
    }
  }
  if (loss.value - level <= kLeastRise * std::abs(level)) return context.Pass(loss);
  const double fall = trend.start() - level;
  if (trend.points() < kLeastPoints) return;
  if (trend.HoversAboutZero(level)) return context.Pass(loss);

  // A few points may be quiet by chance.
  const double swing = kSwing * (trend.relative_noise() + 0.12 / trend.points());
  const double bar =
      level + std::max({std::abs(level) * std::max(kLeastRise, std::expm1(context.limit() * swing)),
                        // Hard batches come now and then, and make the noise no larger.
                        context.limit() / 3 * trend.largest_rise(),
                        context.history.census.has_annealed() ? fall : fall / 2});
  loss.is_spike = loss.value > bar;
  if (!loss.is_spike) return context.Pass(loss);
  loss.ShowNext();
  if (Finding* found = context.Fail(loss, {"value", loss.value, bar, level})) {
    found->Say(Shown(loss.name), " jumped to ", Brief(loss.value), " ", Place(*found),
               ", from about ", Brief(level), ".");
    if (found->reminder) return;
    context.WriterState<Unexplained>() =
        Spike{std::string(loss.name), trend.step_before(), loss.step, (level + bar) / 2};
    Explain(context, loss.step);
  }
}

const RuleType kRule = {.name = "loss_spike",
                        .per_series = true,
                        .troubles = kUnsteady,
                        .limit = 6,
                        .on_loss = OnLoss,
                        .on_report = OnReport};

}  // namespace outfeed::watchdog::loss_spike
