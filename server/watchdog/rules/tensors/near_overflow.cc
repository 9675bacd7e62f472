// A tensor reaches the fraction `limit` of its dtype's largest value.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::near_overflow {

void OnTensor(const Context& context, const TensorEvent& tensor) {
  // Scalers, for gradients and for float8, fill the range on purpose.
  const bool scaled = tensor.record->loss_scale() != 0 || tensor.record->step_skipped() ||
                      tensor.info.of_output || ElementBytes(tensor.dtype()) == 1;
  if (scaled || !tensor.is_finite_float) return;
  // Masks stand in for -Inf with the lowest finite value.
  const double size =
      tensor.info.phase == v1::PHASE_FORWARD ? tensor.summary().max() : tensor.magnitude();
  const double bar = context.limit() * LargestValue(tensor.dtype());
  if (size < bar) return context.Pass(tensor);
  if (Finding* found = context.Fail(tensor, {"largest magnitude", tensor.magnitude(), bar})) {
    found->Say(Shown(tensor.name), " reached ", Brief(tensor.magnitude()), " ", Place(*found),
               ", near overflow: ", EndOfRange(tensor.dtype()), ".");
  }
}

const RuleType kRule = {.name = "near_overflow",
                        .priority = 1,
                        .troubles = kUnsteady,
                        .limit = 0.5,
                        .greatest_limit = 1,
                        .on_tensor = OnTensor};

}  // namespace outfeed::watchdog::near_overflow
