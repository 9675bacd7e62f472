// A gradient jumps to `limit` times both its first and its usual size, or creeps up to `limit`
// times the lowest that its usual size has been.

#include <limits>

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::exploding_gradients {

constexpr uint32_t kSamplesRemembered = 100;
// So many make a usual size, and so many in a row are no outlier.
constexpr uint32_t kSeveral = 8;
// No tensor has a gradient so large by rights. A norm may, if its loss is large too.
constexpr double kHugeTensor = 1e6;

struct State {
  double first = 0;
  double mean_log = 0;
  double lowest_mean_log = std::numeric_limits<double>::infinity();
  uint32_t samples = 0;
  uint32_t samples_grown = 0;
};

void OnGradient(const Context& context, const GradientEvent& gradient) {
  if (gradient.is_small) return;
  const double size = gradient.value;
  if (size <= 0) return context.Pass(gradient);
  State& state = context.SeriesState<State>(gradient, gradient.slot);
  // Below this it is not exploding, however small it once was.
  const double least = std::max(gradient.tensor ? 1.0 : 10.0, state.first);
  const double lowest = std::exp(state.lowest_mean_log);
  const double grown = std::max(least, context.limit() * lowest);
  state.samples_grown = size > grown ? std::min(state.samples_grown + 1, kSeveral) : 0;
  double usual = state.samples == 0 ? 0 : std::exp(state.mean_log);
  double bar = std::max(least, context.limit() * std::max(state.first, usual));
  if (state.samples == 0) bar = gradient.tensor ? kHugeTensor : size;
  if (state.samples_grown == kSeveral) std::tie(usual, bar) = std::pair(lowest, grown);
  if (size <= bar) {
    if (state.samples == 0) state.first = size;
    state.samples = std::min(state.samples + 1, kSamplesRemembered);
    state.mean_log += (std::log(size) - state.mean_log) / state.samples;
    if (state.samples >= kSeveral) {
      state.lowest_mean_log = std::min(state.lowest_mean_log, state.mean_log);
    }
    return context.Pass(gradient);
  }
  if (Finding* found = context.Fail(gradient, {gradient.measure(), size, bar, usual})) {
    found->Say("Gradients are exploding: ", gradient.tensor ? "the root mean square of " : "",
               Shown(gradient.name), " is ", Brief(size), " ", Place(*found),
               usual == 0 ? "" : absl::StrCat(", up from about ", Brief(usual)), ".");
  }
}

const RuleType kRule = {.name = "exploding_gradients",
                        .troubles = kUnsteady,
                        .leads_to = kStuck,
                        .limit = 100,
                        .least_limit = 1,
                        .on_gradient_norm = OnGradient,
                        .on_gradient = OnGradient};

}  // namespace outfeed::watchdog::exploding_gradients
