// A gradient is `limit` times both its first and its usual size, or is huge by any measure.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::exploding_gradients {

constexpr uint32_t kSamplesRemembered = 100;

struct State {
  double first = 0;
  double mean_log = 0;
  uint32_t samples = 0;
};

void OnGradient(const Context& context, const GradientEvent& gradient) {
  if (gradient.is_small) return;
  const double size = gradient.value;
  if (size <= 0) return context.Pass(gradient);
  State& state = context.SeriesState<State>(gradient.slot);
  // Below this it is not exploding, however small it once was.
  const double least = gradient.tensor ? 1 : 10;
  const double usual = state.samples == 0 ? 0 : std::exp(state.mean_log);
  const double bar = state.samples == 0
                         ? gradient.huge()
                         : std::max(least, context.limit() * std::max(state.first, usual));
  if (size <= bar) {
    if (state.samples == 0) state.first = size;
    state.samples = std::min(state.samples + 1, kSamplesRemembered);
    state.mean_log += (std::log(size) - state.mean_log) / state.samples;
    return context.Pass(gradient);
  }
  if (Finding* found = context.Fail(gradient, {gradient.measure(), size, bar, usual})) {
    found->Say("Gradients are exploding: ", gradient.tensor ? "the root mean square of " : "",
               Shown(gradient.name), " is ", Brief(size), " ", Place(*found),
               usual == 0 ? "" : absl::StrCat(", up from about ", Brief(usual)), ".");
  }
}

const RuleType kRule = {.name = "exploding_gradients",
                        .limit = 100,
                        .least_limit = 1,
                        .on_gradient_norm = OnGradient,
                        .on_gradient = OnGradient};

}  // namespace outfeed::watchdog::exploding_gradients
