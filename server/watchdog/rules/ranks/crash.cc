// An attempt has failed, and a rank has told where its exception was raised.

#include "server/watchdog/rules/events.h"
#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog {

Diagnosis DiagnoseCrash(const v1::Attempt& attempt, std::span<const storage::Note* const> notes) {
  const std::string_view failure = attempt.failure();
  const std::string who = attempt.world_size() > 1
                              ? absl::StrCat("Rank ", attempt.failed_rank(), " failed first")
                              : "The job failed";
  Diagnosis cause = {"crash", absl::StrCat(who, failure.empty() ? ", and did not say why." : ": ",
                                           failure.substr(0, failure.find('\n')))};
  for (const storage::Note* note : notes) {
    if (!note->has_crash() || note->attempt_id() != attempt.id() ||
        note->rank() != attempt.failed_rank())
      continue;
    cause.source = &OwnLine(note->crash());
    cause.stack = &note->crash();
  }
  return cause;
}

namespace crash {

void OnReport(const Context& context, const ReportEvent& event) {
  if (!event.report.has_crash()) return;
  storage::Note note;
  *note.mutable_crash() = Bounded(event.report.crash());
  context.Keep(event, std::move(note));
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  const auto told = std::ranges::find_if(ranks.notes, [&](const storage::Note* note) {
    return note->has_crash() && note->attempt_id() == ranks.attempt.id();
  });
  if (told == ranks.notes.end() || !ranks.attempt.has_failed_rank()) return;
  const Diagnosis cause = DiagnoseCrash(ranks.attempt, ranks.notes);
  if (Finding* found = Raise(rule, ranks, ranks.attempt.failed_rank(), (*told)->step(),
                             {"failed attempts", 1}, cause, findings)) {
    found->Say(found->alert.cause().summary());
    found->stops = false;
  }
}

const RuleType kRule = {.name = "crash",
                        .troubles = kHalted | kNonFinite,
                        .tells = Tells::kCause,
                        .on_report = OnReport,
                        .on_ranks = OnRanks};

}  // namespace crash
}  // namespace outfeed::watchdog
