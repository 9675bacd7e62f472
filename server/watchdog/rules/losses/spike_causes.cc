#include "server/watchdog/rules/losses/spike_causes.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

// A change may take so long to show in the loss.
constexpr double kStepsOfDelay = 10;
constexpr double kUnusual = 2;

bool IsIn(const Spike& spike, const v1::Report& report) {
  return report.step() > spike.step_before && report.step() <= spike.step;
}

std::optional<Diagnosis> FindRateJump(const History& history, const Spike& spike) {
  const double reach = kStepsOfDelay + StepsBetween(spike.step_before, spike.step);
  std::optional<RateRise> rise = history.reports.FindRise(spike.step, reach, /*factor=*/3);
  const std::optional<RateRise>& logged = history.census.rate_jump();
  if (!rise && logged && logged->last_step <= spike.step &&
      StepsBetween(logged->last_step, spike.step) <= reach)
    rise = logged;
  if (!rise.has_value()) return std::nullopt;
  return Diagnosis{"rate_jump",
                   "The loss spiked after a jump of the learning rate.",
                   {Told(*rise)},
                   "Raise the rate gradually. If the schedule was reset, load the scheduler's "
                   "state with the checkpoint."};
}

std::optional<Diagnosis> FindRestart(const History& history, const Spike& spike) {
  const std::optional<int64_t> last = history.resumed_after;
  if (!last.has_value() || spike.step <= *last ||
      StepsBetween(*last, spike.step_before) > kStepsOfDelay)
    return std::nullopt;
  return Diagnosis{
      "restart",
      "The loss spiked when the job resumed.",
      {absl::StrCat("This attempt goes on from step ", Grouped(*last), " of an earlier one.")},
      "Check that the checkpoint restores the weights, the optimizer, the scheduler and the place "
      "in the data."};
}

std::optional<Diagnosis> FindOddBatch(const History& history, const Spike& spike) {
  using Measure = float (v1::StepReport::*)() const;
  const std::pair<Measure, std::string_view> measures[] = {
      {&v1::StepReport::batch_size, "The root mean square of its input"},
      {&v1::StepReport::batch_variety, "The share of its tokens that are distinct"}};
  for (const auto& [measure, words] : measures) {
    double low = std::numeric_limits<double>::infinity();
    double high = 0;
    for (const v1::Report& report : history.reports.steps()) {
      const double value = (report.of_step().*measure)();
      if (IsIn(spike, report) && high > 0 && (value > kUnusual * high || value < low / kUnusual)) {
        return Diagnosis{
            "odd_batch",
            absl::StrCat("The batch of step ", Grouped(report.step()), " was unlike the others."),
            {absl::StrCat(words, " was ", Brief(value), ", and had been between ", Brief(low),
                          " and ", Brief(high), ".")},
            "Look at the samples of that step, and at how they are preprocessed."};
      }
      if (report.step() > spike.step_before) continue;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  return std::nullopt;
}

std::optional<Diagnosis> FindLayer(const History& history, const Spike& spike) {
  for (const v1::Report& report : history.reports.steps()) {
    const v1::Jump& jump = report.of_step().jump();
    if (jump.name().empty() || report.step() < spike.step_before ||
        StepsBetween(spike.step, report.step()) >= jump.steps())
      continue;
    return Diagnosis{
        "layer_jump",
        absl::StrCat("The loss spiked when ", jump.name(), " jumped."),
        {absl::StrCat("Its largest value went from ", Brief(jump.from()), " to ", Brief(jump.to()),
                      " by step ", Grouped(report.step()), ", and no earlier output's jumped.")},
        "Look at that layer's weights and at what changed them. Clipping the gradients may prevent "
        "it."};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Diagnosis> DiagnoseSpike(const History& history, const Spike& spike) {
  for (const auto find : {FindRateJump, FindRestart, FindOddBatch, FindLayer}) {
    if (std::optional<Diagnosis> found = find(history, spike)) return found;
  }
  // No update mends a model in one step.
  const bool is_watched = std::ranges::any_of(
      history.reports.steps(), [&](const v1::Report& report) { return IsIn(spike, report); });
  if (!is_watched || !spike.has_passed.value_or(false) ||
      StepsBetween(spike.step_before, spike.step) != 1)
    return std::nullopt;
  return Diagnosis{
      "odd_batch",
      absl::StrCat("The spike lay in the loss of step ", Grouped(spike.step),
                   " alone, and not in the weights."),
      {"The loss was back at its level in the next step, and neither the learning rate nor a layer "
       "had jumped."},
      "Look at that step's samples and labels, and at how its loss was weighted."};
}

}  // namespace outfeed::watchdog
