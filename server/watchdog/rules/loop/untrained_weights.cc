// Weights that are meant to train never change.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::untrained_weights {

Diagnosis DiagnoseUnoptimized(const v1::Audit& audit) {
  const v1::Some& weights = audit.unoptimized();
  const v1::OptimizerAudit& optimizer = audit.optimizer();
  const std::string seen =
      absl::StrCat(Listed(weights, "weight"), ", ", Percent(weights.share()),
                   " of what requires a gradient, got one and did not change.");
  if (optimizer.stray_tensors() > 0) {
    return {
        "stale_optimizer",
        "The optimizer holds parameters that the model no longer uses, and lacks those that it "
        "does.",
        {seen, absl::StrCat(Shown(optimizer.name()), " holds ",
                            Counted(optimizer.stray_tensors(), "tensor"),
                            " with no gradient that the model does not have.")},
        "Make the optimizer after the model has been wrapped, moved, loaded or given new layers.",
        &audit.update_at()};
  }
  if (optimizer.name().empty()) {
    return {"no_update",
            "No optimizer ever steps, so the model does not change.",
            {seen},
            "Call `optimizer.step()` after the backward pass.",
            &audit.backward_at()};
  }
  return {"missing_from_optimizer",
          absl::StrCat("The optimizer lacks ", Listed(weights, "weight"), "."),
          {seen},
          "Give them to the optimizer; or if they should stay as they are, set `requires_grad` to "
          "False.",
          &audit.update_at()};
}

Diagnosis DiagnoseCut(const v1::Audit& audit) {
  if (audit.cut_by().empty()) {
    return {"no_backward",
            "No backward pass ever reaches the model, so its optimizer has nothing to apply.",
            {absl::StrCat(Listed(audit.cut_off(), "weight"),
                          " have never had a gradient, and have not changed.")},
            "Call `backward()` on the loss itself, and not on a new tensor that was made from its "
            "value.",
            &audit.update_at()};
  }
  const bool is_checkpoint = audit.cut_by() == "checkpoint";
  return {
      "cut_graph",
      absl::StrCat(
          is_checkpoint ? "Reentrant checkpointing" : absl::StrCat("`", Shown(audit.cut_by()), "`"),
          " cuts the graph, so no gradient reaches ", Listed(audit.cut_off(), "weight"), "."),
      {absl::StrCat("The loss depends on them and the optimizer holds them, but they have never "
                    "had a gradient. They are ",
                    Percent(audit.cut_off().share()), " of what requires one.")},
      is_checkpoint ? "Pass `use_reentrant=False`, or make the input of the first checkpointed "
                      "layer require a gradient."
                    : "Keep the tensor in the graph; or if they should stay as they are, set "
                      "`requires_grad` to False.",
      &audit.cut_at()};
}

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  if (audit.cut_off().count() > 0) {
    return context.Suspect(event, {"share of the weights", audit.cut_off().share()},
                           DiagnoseCut(audit));
  }
  if (!audit.has_unoptimized()) return;
  if (audit.unoptimized().count() == 0) return context.Pass(event);
  context.Suspect(event, {"share of the weights", audit.unoptimized().share()},
                  DiagnoseUnoptimized(audit));
}

const RuleType kRule = {.name = "untrained_weights",
                        .troubles = kStuck | kUnsteady,
                        .tells = Tells::kCause,
                        .patience = 4,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::untrained_weights
