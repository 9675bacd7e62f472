#include "server/watchdog/why/answer.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/watchdog/rules/diagnosis.h"
#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

constexpr size_t kAlertsTold = 8;
constexpr int kFramesTold = 12;

// What a rank found out in the origin's step. The loss that was logged may be the mean of all
// ranks'.
const v1::Cause* CauseOfOrigin(const Faults& faults, const v1::GetWhyResponse& why) {
  const v1::NonFiniteValue& origin = why.origin();
  const auto worth = [&](const storage::Note* note) {
    const bool is_own = note->rank() == origin.rank();
    const bool counts = note->has_cause() && note->attempt_id() == why.attempt_id() &&
                        note->step() == origin.step() &&
                        (is_own || origin.phase() >= v1::PHASE_LOSS);
    return std::tuple(counts, !note->cause().kind().empty(), is_own);
  };
  const auto best = std::ranges::max_element(faults.notes, {}, worth);
  return best != faults.notes.end() && std::get<0>(worth(*best)) ? &(*best)->cause() : nullptr;
}

std::string Located(const v1::SourceLine& line) {
  return absl::StrCat(line.file(), ":", line.line(), " in ", line.function());
}

void TellCause(const v1::Cause& cause, std::vector<std::string>& lines) {
  lines.push_back(absl::StrCat("Cause: ", cause.summary()));
  if (cause.has_source()) {
    lines.push_back(absl::StrCat("  at ", Located(cause.source())));
    if (!cause.source().text().empty())
      lines.push_back(absl::StrCat("    ", cause.source().text()));
  }
  if (!cause.evidence().empty()) lines.emplace_back("Evidence:");
  for (const std::string& sentence : cause.evidence())
    lines.push_back(absl::StrCat("  ", sentence));
  if (!cause.fix().empty()) lines.push_back(absl::StrCat("Fix: ", cause.fix()));
  if (!cause.stack().empty()) lines.emplace_back("Stack, innermost first:");
  for (int i = 0; i < std::min(cause.stack_size(), kFramesTold); ++i) {
    lines.push_back(absl::StrCat("  ", Located(cause.stack(i))));
  }
}

void TellAlerts(std::string_view title, std::span<const v1::Alert* const> alerts,
                std::vector<std::string>& lines) {
  if (alerts.empty()) return;
  lines.emplace_back(title);
  for (const v1::Alert* alert : alerts.first(std::min(alerts.size(), kAlertsTold))) {
    lines.push_back(absl::StrCat("  ", alert->rule(),
                                 alert->stopped() ? ", which asked for the stop" : "", ": ",
                                 alert->message()));
  }
  if (alerts.size() > kAlertsTold) {
    lines.push_back(absl::StrCat("  `outfeed alerts` has ", alerts.size() - kAlertsTold, " more."));
  }
}

}  // namespace

void CompleteWhy(const Faults& faults, v1::GetWhyResponse& why) {
  const bool is_of_origin = why.has_origin() && (faults.is_non_finite || faults.leader == 0);
  const auto leader = std::ranges::find(faults.alerts, faults.leader, &v1::Alert::number);
  const bool has_leader = leader != faults.alerts.end();
  const v1::Cause* noted = is_of_origin ? CauseOfOrigin(faults, why) : nullptr;
  // Only a Python job's crash has an alert.
  const bool has_crashed = faults.attempt.has_failed_rank() &&
                           (has_leader ? leader->rule() == crash::kRule.name : !is_of_origin);
  if (noted != nullptr && !noted->kind().empty()) {
    *why.mutable_cause() = *noted;
  } else if (is_of_origin && why.origin().role() == v1::TENSOR_ROLE_INPUT) {
    noted = nullptr;
    *why.mutable_cause() = DiagnoseInput(absl::StrCat(Shown(why.origin().name()), " held ",
                                                      Brief(why.origin().value())))
                               .ToCause();
  } else if (has_crashed) {
    *why.mutable_cause() = DiagnoseCrash(faults.attempt, faults.notes).ToCause();
  } else if (has_leader && leader->has_cause()) {
    *why.mutable_cause() = leader->cause();
  }

  std::vector<const v1::Alert*> symptoms;
  std::vector<const v1::Alert*> others;
  if (has_leader) *why.add_incident() = *leader;
  for (const v1::Alert& alert : faults.alerts) {
    const bool is_member = has_leader && alert.symptom_of() == faults.leader;
    if (is_member) *why.add_incident() = alert;
    const bool origin_tells_it = why.has_origin() && alert.rule().starts_with("non_finite_");
    if (alert.number() != faults.leader && !origin_tells_it)
      (is_member ? symptoms : others).push_back(&alert);
  }
  for (v1::Alert& alert : *why.mutable_incident()) alert.clear_evidence();

  std::vector<std::string> lines;
  if (why.has_cause()) TellCause(why.cause(), lines);
  if (has_leader && !is_of_origin && !has_crashed) {
    // An alert's message may be its cause's summary and a place.
    const bool is_told = why.has_cause() && leader->message().starts_with(why.cause().summary());
    lines.push_back(
        absl::StrCat(leader->stopped() ? "Asked to stop by " : "Alert from ", leader->rule(),
                     is_told ? absl::StrCat(" ", Place(leader->step(), leader->rank()), ".")
                             : absl::StrCat(": ", leader->message())));
    if (!why.has_cause()) lines.emplace_back("Its cause is not known.");
  }
  if (noted != nullptr && noted->kind().empty()) {
    absl::StrAppend(why.mutable_message(),
                    "\nThe operation that made it is not known: ", noted->summary(), ".");
  }
  if (why.has_origin()) why.set_origin_message(why.message());
  if (why.has_origin() || lines.empty()) lines.push_back(why.message());
  TellAlerts("Symptoms:", symptoms, lines);
  TellAlerts("Other alerts:", others, lines);
  why.set_message(absl::StrJoin(lines, "\n"));
}

}  // namespace outfeed::watchdog
