// A loss function is given what it is not meant for, and takes it without an error.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::misused_loss {

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  if (!audit.has_misused_loss()) return context.Pass(event);
  const v1::MisusedLoss& loss = audit.misused_loss();
  const std::string function = absl::StrCat("`", Shown(loss.function()), "`");
  if (loss.after().empty()) {
    return context.Suspect(event, {"calls", 1},
                           {"broadcast_loss",
                            absl::StrCat(function, " compares every prediction with every target."),
                            {absl::StrCat("Its input has the shape ", ShapeText(loss.input_shape()),
                                          " and its target ", ShapeText(loss.target_shape()), ".")},
                            "Give both the same shape, as with `squeeze(-1)`.",
                            &loss.at()});
  }
  const bool lacks_logarithm =
      loss.function() == "nll_loss" || loss.function() == "ctc_loss" || loss.function() == "kl_div";
  context.Suspect(
      event, {"calls", 1},
      {lacks_logarithm ? "missing_logarithm" : "applied_twice",
       absl::StrCat(function, " is given probabilities, but takes ",
                    lacks_logarithm ? "their logarithms." : "logits."),
       {absl::StrCat("Its input came straight from `", Shown(loss.after()), "`.")},
       lacks_logarithm ? "Use `log_softmax` in place of `softmax`."
                       : absl::StrCat("Remove the `", Shown(loss.after()), "` before the loss."),
       &loss.at()});
}

const RuleType kRule = {.name = "misused_loss",
                        .troubles = kStuck,
                        .tells = Tells::kCause,
                        .patience = 2,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::misused_loss
