// A gradient's largest value, or a norm, stays under `limit` while the loss has yet to converge.

#include "absl/strings/match.h"
#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::vanishing_gradients {

struct State {
  Streak tiny;
  // An unused branch has no gradient, and trainers that do not clip may log a norm of 0 throughout.
  bool had_a_size = false;
};

void OnGradient(const Context& context, const GradientEvent& gradient) {
  if (gradient.is_small) return;
  State& state = context.SeriesState<State>(gradient, gradient.slot);
  state.had_a_size |= gradient.value > 0;
  // A bias before a normalisation or a softmax has no gradient by rights.
  if (!context.Covers(!gradient.tensor || !absl::StrContains(gradient.name, "bias"))) return;
  if (gradient.largest >= context.limit() || !state.had_a_size ||
      context.history.LossHasFallenTo(0.01)) {
    state.tiny = {};
    return context.Pass(gradient);
  }
  const std::optional<double> steps = state.tiny.Extend(gradient.step, context.patience());
  if (!steps.has_value()) return;
  if (Finding* found =
          context.Fail(gradient, {gradient.measure(), gradient.value, context.limit()})) {
    found->Say("Gradients are vanishing: ", gradient.tensor ? "the largest value of " : "",
               Shown(gradient.name), " is ", Brief(gradient.largest), " ", Place(*found),
               ", and has been under ", Brief(context.limit()), " for ", Counted(*steps, "step"),
               ".");
  }
}

const RuleType kRule = {.name = "vanishing_gradients",
                        .troubles = kStuck,
                        .limit = 1e-7,
                        .patience = 3,
                        .on_gradient_norm = OnGradient,
                        .on_gradient = OnGradient};

}  // namespace outfeed::watchdog::vanishing_gradients
