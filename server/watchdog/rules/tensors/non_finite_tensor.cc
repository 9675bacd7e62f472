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

void OnReport(const Context& context, const ReportEvent& event) {
  if (!event.report.has_operation()) return;
  Diagnosis cause = DiagnoseOperation(event.report.operation());
  const auto rise = context.history.reports.FindRise(event.step, /*steps=*/64, /*factor=*/4);
  if (cause.kind == "overflow" && rise.has_value()) {
    cause.evidence.push_back(Told(*rise));
    cause.fix = absl::StrCat("Check the schedule of the learning rate. ", cause.fix);
  }
  storage::Note note;
  *note.mutable_cause() = cause.ToCause();
  const std::string& operation = event.report.operation().name();
  if (!operation.empty()) note.mutable_cause()->set_operation(Shown(operation));
  context.Keep(event, std::move(note));
}

const RuleType kRule = {.name = "non_finite_tensor",
                        .priority = 3,
                        .troubles = kNonFinite | kUnsteady,
                        .tells = Tells::kFailure,
                        .on_tensor = OnTensor,
                        .on_report = OnReport};

}  // namespace outfeed::watchdog::non_finite_tensor
