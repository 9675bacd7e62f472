// At the full learning rate, `limit` of the 16-bit weights that have a gradient stay as they are.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::rounded_updates {

struct Rates {
  double peak = 0;
  double latest = 0;
  bool is_rising = false;
};

void OnReport(const Context& context, const ReportEvent& event) {
  if (!event.report.of_step().has_learning_rate()) return;
  Rates& rates = context.WriterState<Rates>();
  rates.latest = event.report.of_step().learning_rate();
  rates.is_rising = rates.latest > rates.peak && event.report.index() > 0;
  rates.peak = std::max(rates.peak, rates.latest);
}

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  const Rates& rates = context.WriterState<Rates>();
  if (!audit.has_rounded_away() || rates.is_rising || rates.latest <= rates.peak / 2) return;
  const double share = audit.rounded_away().share();
  if (!(share >= context.limit())) return context.Pass(event);
  context.Suspect(
      event, {"share of the elements looked at", share, context.limit()},
      {"rounded_updates",
       absl::StrCat("Most updates are too small for weights in ", TypeName(audit.weight_dtype()),
                    ", and are rounded away."),
       {absl::StrCat("In a sample of ", Listed(audit.rounded_away(), "weight"), ", ",
                     Percent(share),
                     " of the elements with a gradient did not change, at a learning rate of ",
                     Brief(rates.latest), ".")},
       "Keep the weights in float32 and use autocast, or use an optimizer with float32 copies or "
       "stochastic rounding.",
       &audit.update_at()});
}

const RuleType kRule = {.name = "rounded_updates",
                        .troubles = kStuck,
                        .tells = Tells::kCause,
                        .limit = 0.75,
                        .greatest_limit = 1,
                        .patience = 3,
                        .on_report = OnReport,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::rounded_updates
