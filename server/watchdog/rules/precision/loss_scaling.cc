// A loss scaler is used in the wrong order, or finds no scale at which gradients are finite.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::loss_scaling {

constexpr double kLeastScale = 16;
// No one clips to more.
constexpr double kGreatestClip = 100;
constexpr double kTinyNorm = 0.02;
constexpr uint32_t kManySkips = 10;

struct State {
  // The optimizer's norm times the scale, at the last audit that had both.
  double scaled_norm = 0;
  // Of the gradient that was not finite at a scale below 1.
  v1::Cause operation;
};

bool IsAbout(double value, double other) { return std::abs(value - other) <= 0.02 * other; }

void OnReport(const Context& context, const ReportEvent& event) {
  if (!event.report.has_operation()) return;
  context.WriterState<State>().operation = DiagnoseOperation(event.report.operation()).ToCause();
}

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  State& state = context.WriterState<State>();
  const double scale = audit.loss_scale();
  if (audit.skipped_steps() >= kManySkips && scale < 1) {
    Finding* found =
        context.Fail(event, {"skipped steps", static_cast<double>(audit.skipped_steps())});
    if (found == nullptr) return;
    v1::Cause cause = state.operation;
    if (cause.kind().empty()) {
      cause =
          Diagnosis{"always_skipped",
                    "The gradients are not finite at any loss scale, so no step is taken.",
                    {},
                    "Run one step under `torch.autograd.detect_anomaly()` to see the operation.",
                    &audit.backward_at()}
              .ToCause();
    }
    cause.add_evidence(absl::StrCat("The loss scaler has skipped ",
                                    Counted(audit.skipped_steps(), "step"),
                                    " in a row, and its scale is down to ", Brief(scale), "."));
    return found->Blame(std::move(cause));
  }
  const double before = audit.backward_norm();
  const double after = audit.update_norm();
  if (scale < kLeastScale || !(before > 0) || !(after > 0) || !std::isfinite(before + after))
    return;
  const std::string norms =
      absl::StrCat("The gradient's true norm was ", Brief(before), " and the optimizer got ",
                   Brief(after), ", at a loss scale of ", Brief(scale), ".");
  if (IsAbout(after, before * scale)) {
    return context.Suspect(
        event, {"norm", after, 0, before},
        {"never_unscaled",
         "The optimizer gets gradients that still carry the loss scale.",
         {norms},
         "Call `scaler.step(optimizer)` and `scaler.update()`, in place of `optimizer.step()`.",
         &audit.update_at()});
  }
  const double earlier = std::exchange(state.scaled_norm, after * scale);
  if (after * scale > kGreatestClip || after > kTinyNorm || after > before / 2)
    return context.Pass(event);
  if (!IsAbout(after * scale, earlier)) return;
  context.Suspect(
      event, {"norm", after, 0, before},
      {"clipped_before_unscaling",
       "Gradients are clipped before they are unscaled, which leaves next to nothing of them.",
       {norms, absl::StrCat("That times the scale is ", Brief(after * scale),
                            " each time, as a limit of clipping would be.")},
       "Call `scaler.unscale_(optimizer)` before clipping.",
       &audit.update_at()});
}

const RuleType kRule = {.name = "loss_scaling",
                        .troubles = kStuck | kUnsteady | kNonFinite,
                        .tells = Tells::kCause,
                        .patience = 2,
                        .on_report = OnReport,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::loss_scaling
