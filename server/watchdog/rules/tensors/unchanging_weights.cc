// A weight stays the same although it has a gradient; or all do, and the loss has not fallen.

#include <limits>

#include "absl/hash/hash.h"
#include "absl/strings/strip.h"
#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::unchanging_weights {

// A smaller gradient may rightly leave a weight as it is, by rounding.
constexpr double kLeastMovingGradient = 1e-4;

struct Model {
  // The step of each weight's latest gradient, if that should move it. By a hash of its name.
  absl::flat_hash_map<uint64_t, std::optional<int64_t>> pushed_at;
  // The last step at which any weight was seen to have changed.
  int64_t changed_at = std::numeric_limits<int64_t>::min();
};

struct Weight {
  // A hash of its summary.
  uint64_t fingerprint = 0;
  int64_t first_step = 0;
  int64_t last_step = 0;
  Streak same;
  // How many summaries in a row came with a gradient.
  uint32_t pushes = 0;
};

void OnGradient(const Context& context, const GradientEvent& gradient) {
  std::string_view weight = gradient.name;
  if (!absl::ConsumeSuffix(&weight, "/grad")) return;
  context.WriterState<Model>().pushed_at[absl::HashOf(weight)] =
      gradient.largest >= kLeastMovingGradient ? std::optional(gradient.step) : std::nullopt;
}

void OnTensor(const Context& context, const TensorEvent& tensor) {
  if (tensor.info.role != v1::TENSOR_ROLE_WEIGHT || !tensor.is_finite_float ||
      tensor.record->step_skipped())
    return;
  TensorHistory* history = context.history.FollowTensor(tensor.name);
  if (history == nullptr) return;
  Model& model = context.WriterState<Model>();
  Weight& weight = context.SeriesState<Weight>(tensor, history->slot);
  const v1::TensorSummary& summary = tensor.summary();
  const uint64_t fingerprint = absl::HashOf(summary.mean(), summary.std(), summary.min(),
                                            summary.max(), summary.zero_count());
  const bool changed = fingerprint != weight.fingerprint;
  if (weight.fingerprint == 0) {
    weight.first_step = weight.last_step = tensor.step;
  } else if (changed) {
    model.changed_at = tensor.step;
  }
  if (changed) weight = {fingerprint, weight.first_step, weight.last_step};
  const auto pushed = model.pushed_at.find(absl::HashOf(tensor.name));
  const bool is_pushed = pushed != model.pushed_at.end() && pushed->second >= weight.last_step;
  weight.pushes = is_pushed ? weight.pushes + 1 : 0;
  weight.last_step = tensor.step;
  history->lead_up.Add(tensor.step, summary.std());
  if (!context.covered) return;

  const std::optional<double> steps = weight.same.Extend(tensor.step, context.patience());
  if (changed) return context.Pass(tensor);
  // A schedule's last steps are too small to change anything.
  if (!steps.has_value() || *steps < StepsBetween(weight.first_step, tensor.step) / 5) return;
  // A frozen layer has no gradient, and other weights move beside it.
  const bool ignores_gradient = weight.pushes >= context.patience();
  const bool all_stand =
      model.changed_at <= weight.same.first_step() && !context.history.LossHasFallenTo(0.9);
  if (!ignores_gradient && !all_stand) return;
  if (Finding* found = context.Fail(tensor, {"standard deviation", summary.std()})) {
    history->lead_up.CopyTo(*found);
    found->Say(Shown(tensor.name), " has not changed in ", Counted(*steps, "step"), " ",
               Place(*found),
               ignores_gradient ? ", although it has a gradient." : ", nor has any other weight.");
  }
}

const RuleType kRule = {.name = "unchanging_weights",
                        .troubles = kStuck,
                        .patience = 3,
                        .on_tensor = OnTensor,
                        .on_gradient = OnGradient};

}  // namespace outfeed::watchdog::unchanging_weights
