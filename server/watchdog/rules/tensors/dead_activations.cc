// The fraction `limit` of an activation's values stay zero.

#include "absl/strings/match.h"
#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::dead_activations {

void OnTensor(const Context& context, const TensorEvent& tensor) {
  if (tensor.info.role != v1::TENSOR_ROLE_ACTIVATION || !tensor.is_finite_float ||
      tensor.is_small() || !context.Covers(!absl::StrContains(tensor.name, "mask"))) {
    return;
  }
  TensorHistory* history = context.history.FollowTensor(tensor.name);
  if (history == nullptr) return;
  const double zeros = tensor.zero_fraction();
  history->lead_up.Add(tensor.step, zeros);
  Streak& dead = context.SeriesState<Streak>(tensor, history->slot);
  if (zeros < context.limit()) {
    dead = {};
    return context.Pass(tensor);
  }
  const std::optional<double> steps = dead.Extend(tensor.step, context.patience());
  if (!steps.has_value()) return;
  if (Finding* found = context.Fail(tensor, {"fraction of zeros", zeros, context.limit()})) {
    history->lead_up.CopyTo(*found);
    found->Say(Shown(tensor.name), " is dead: ", std::floor(1000 * zeros) / 10,
               "% of its values are zero ", Place(*found), ", as for the last ",
               Counted(*steps, "step"), ".");
  }
}

const RuleType kRule = {.name = "dead_activations",
                        .troubles = kStuck,
                        .limit = 0.995,
                        .greatest_limit = 1,
                        .patience = 3,
                        .on_tensor = OnTensor};

}  // namespace outfeed::watchdog::dead_activations
