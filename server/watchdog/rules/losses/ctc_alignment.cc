// A CTC loss keeps getting samples that it cannot align, or the model emits only blanks.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::ctc_alignment {

// Real data has a few samples that are too short.
constexpr double kManyTooShort = 0.1;
// A healthy model too begins with blanks alone, but spreads its labels thinly between them.
constexpr double kFewEmitted = 0.2;
constexpr uint64_t kLongStart = 2000;

struct State {
  double samples = 0;
  double too_short = 0;
  std::optional<uint64_t> blank_since;
};

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  const v1::CtcAudit& ctc = audit.ctc();
  if (ctc.samples() == 0) return;
  State& state = context.WriterState<State>();
  state.samples = 0.8 * state.samples + ctc.samples();
  state.too_short = 0.8 * state.too_short + ctc.too_short();
  if (ctc.too_short() > 0 && state.too_short >= kManyTooShort * state.samples) {
    return context.Suspect(event,
                           {"share of the samples", state.too_short / state.samples, kManyTooShort},
                           DiagnoseShortInputs(ctc));
  }
  if (ctc.blank_share() < 0.999) {
    state.blank_since.reset();
    return context.Pass(event);
  }
  const uint64_t steps = event.report.index() - state.blank_since.value_or(event.report.index());
  state.blank_since = event.report.index() - steps;
  if (ctc.emitted_per_label() >= kFewEmitted && steps < kLongStart) return context.Pass(event);
  context.Suspect(event, {"share of the frames", ctc.blank_share()},
                  {"ctc_blanks",
                   "The model has collapsed to blanks, so every transcript is empty.",
                   {absl::StrCat("The blank has been the likeliest at every frame for ",
                                 Counted(steps, "step"), "."),
                    absl::StrCat("All other classes together get ", Brief(ctc.emitted_per_label()),
                                 " of a frame for each label.")},
                   "Check that `blank` is the model's blank and that the labels fit the audio; "
                   "then lower the learning rate or warm up for longer.",
                   &ctc.at()});
}

const RuleType kRule = {.name = "ctc_alignment",
                        .troubles = kStuck | kNonFinite,
                        .tells = Tells::kCause,
                        .patience = 3,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::ctc_alignment
