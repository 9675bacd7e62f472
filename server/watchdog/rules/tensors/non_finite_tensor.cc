// A tensor holds a NaN or an infinity that is certain to do harm.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::non_finite_tensor {

void OnTensor(const Context& context, const TensorEvent& tensor) {
  const bool probe = tensor.info.probe;
  if (tensor.info.harm != Harm::kCertain) {
    if (!probe) context.Pass(tensor);
    return;
  }
  const auto bad = static_cast<double>(tensor.non_finite());
  Finding* found = context.Fail(tensor, {probe ? "non-finite extremes" : "non-finite values", bad});
  if (found == nullptr) return;
  found->phase = tensor.info.phase;
  const v1::TensorSummary& summary = tensor.summary();
  const char* what = summary.nan_count() > 0 ? "NaN" : summary.pos_inf_count() > 0 ? "Inf" : "-Inf";
  const std::string share = absl::StrCat(": ", Grouped(static_cast<int64_t>(bad)), " of ",
                                         Counted(summary.count(), "value"));
  found->Say(Shown(tensor.name), " (", PhaseName(found->phase), ") holds ", what, " ",
             Place(*found), probe ? "" : share, ".");
}

const RuleType kRule = {.name = "non_finite_tensor", .priority = 3, .on_tensor = OnTensor};

}  // namespace outfeed::watchdog::non_finite_tensor
