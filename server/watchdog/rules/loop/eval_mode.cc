// All that trains is in evaluation mode, and some of it behaves otherwise then.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::eval_mode {

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  if (!audit.has_in_eval_mode()) return;
  const v1::Some& modules = audit.in_eval_mode();
  if (modules.count() == 0) return context.Pass(event);
  context.Suspect(
      event, {"modules", static_cast<double>(modules.count())},
      {"eval_mode",
       "The model trains in evaluation mode, in which dropout and batch norm do not act as they "
       "should.",
       {absl::StrCat("`training` was False in every module that got a gradient, and in ",
                     Listed(modules, "module"), " with dropout or batch norm.")},
       "Call `model.train()` before training, and again after each evaluation.",
       &audit.forward_at()});
}

const RuleType kRule = {.name = "eval_mode",
                        .troubles = kUnsteady,
                        .tells = Tells::kCause,
                        .patience = 2,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::eval_mode
