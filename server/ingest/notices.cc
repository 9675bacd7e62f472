#include "server/ingest/notices.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/runs/lifetime.h"
#include "server/runs/writer_status.h"

namespace outfeed {
namespace {

bool Lives(const RunView& run, absl::Time now) {
  return std::ranges::any_of(run.writers, [&](const WriterInfo& writer) {
    return writer.kind == WriterInfo::Kind::kRank && writer.attempt + 1 == run.attempts.size() &&
           LifetimeOf(writer, now).lives();
  });
}

// A writer that is between two streams does not live, but has not ended either.
bool HasEnded(const RunView& run) {
  return std::ranges::all_of(run.writers, [](const WriterInfo& writer) {
    return writer.kind != WriterInfo::Kind::kRank ||
           (HasOwnEnd(*writer.status) && writer.status->end().outcome() != v1::OUTCOME_REPLACED);
  });
}

// A process that is about to learn its rank, and to join this launch, has at most logged a setting.
bool HasCurves(const RunView& run) {
  return std::ranges::any_of(run.writers, [](const WriterInfo& writer) {
    const auto& all = writer.status->activity().series();
    return !writer.tracked || std::any_of(all.begin(), all.end(), [](const auto& series) {
      return series.is_loss() || series.has_second_step();
    });
  });
}

}  // namespace

std::optional<std::string> NoticeFor(const Lineage& lineage, Slot slot, absl::Time now) {
  if (lineage.run_count() == 1) return std::nullopt;
  const auto own = std::ranges::find(lineage.writers(), slot, &WriterRecord::slot);
  if (own == lineage.writers().end()) return std::nullopt;
  const std::string_view attempt_id = lineage.LaunchIds()[own - lineage.writers().begin()];
  const std::vector<std::string> attempts = lineage.AttemptIds();
  auto place = std::ranges::find(attempts, attempt_id);
  if (place == attempts.end()) return std::nullopt;

  const RunView run = lineage.Showing(attempt_id).value_or(RunView());
  const WriterInfo* writer = run.WriterAt(slot);
  if (writer == nullptr || !run.attempts[writer->attempt].supersedes ||
      std::ranges::find(run.writers, writer->attempt, &WriterInfo::attempt)->rank != writer->rank) {
    return std::nullopt;
  }
  const std::string name = Quoted(lineage.record().name());
  if (run.number != 0) {
    // A late spool seems to run beside the job that resumed it, but only until it has arrived.
    const RunView later = lineage.Run(0);
    if (!HasCurves(later) || std::ranges::count(later.attempts, attempt_id, &AttemptInfo::id) > 0) {
      return std::nullopt;
    }
    return absl::StrCat("a later job has taken the name ", name, ", so this run is now ",
                        Quoted(run.name));
  }
  // The run that had the name before.
  while (place != attempts.begin()) {
    const RunView earlier = lineage.Showing(*--place).value_or(RunView());
    if (earlier.number == 0) {
      if (std::ranges::find(run.attempts, *place, &AttemptInfo::id)->supersedes) break;
    } else if (!HasCurves(earlier) && !HasEnded(earlier)) {
      break;
    } else if (Lives(earlier, now)) {
      return absl::StrCat("another job is still running as ", name,
                          "; this one takes the name, and that one goes on as ",
                          Quoted(earlier.name));
    } else {
      return absl::StrCat("this job does not resume the run that was named ", name,
                          ", so it takes the name, and that run is kept as ", Quoted(earlier.name));
    }
  }
  return std::nullopt;
}

}  // namespace outfeed
