// Batches come again: each from several workers, or all in an earlier order.

#include <set>

#include "server/watchdog/rules/events.h"
#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog::repeated_batches {

constexpr uint64_t kWindow = 32;

struct State {
  uint64_t last = 0;
  // The share of the latest batches that were the same as the one before.
  double repeats = 0;
  uint64_t batches = 0;
  // Without those repeats.
  uint64_t changes = 0;
  // How many of the opening batches have just come again.
  int matched = 0;
  bool has_kept_opening = false;
  int64_t first_step = 0;
};

bool AreDistinct(const storage::Batches& batches) {
  const std::set<uint64_t> distinct(batches.hashes().begin(), batches.hashes().end());
  return distinct.size() > kOpeningBatches / 2;
}

void See(const Context& context, const ReportEvent& event, uint64_t batch, State& state) {
  const bool is_repeat = state.batches++ > 0 && state.last == batch;
  state.last = batch;
  state.repeats += (static_cast<double>(is_repeat) - state.repeats) /
                   static_cast<double>(std::min(state.batches, kWindow));
  const storage::Batches& opening = context.history.reports.opening();
  if (is_repeat || state.changes++ == 0 || opening.hashes_size() < kOpeningBatches) return;
  state.matched = batch == opening.hashes(state.matched)
                      ? state.matched + 1
                      : static_cast<int>(batch == opening.hashes(0));
  if (state.matched < kOpeningBatches) return;
  state.matched = 0;
  if (!AreDistinct(opening)) return;
  context.Suspect(
      event, {"batches in a row", kOpeningBatches},
      {"same_order",
       "Each epoch has the same batches, in the same order.",
       {absl::StrCat("The ", kOpeningBatches, " batches from step ", Grouped(state.first_step),
                     " on came again, up to step ", Grouped(event.step), ".")},
       "Shuffle anew in each epoch. With a DistributedSampler, call `sampler.set_epoch(epoch)`."});
}

void OnReport(const Context& context, const ReportEvent& event) {
  State& state = context.WriterState<State>();
  const ReportHistory& reports = context.history.reports;
  // An agent trains on the same rollouts several times.
  if (context.history.census.count(ScalarRole::kReward) > 0) return;
  for (const uint64_t batch : event.report.of_step().batches()) {
    if (state.batches == 0) state.first_step = event.step;
    See(context, event, batch, state);
  }
  if (!event.report.has_audit()) return;
  if (context.episodes.rank() == 0 && reports.opening().hashes_size() == kOpeningBatches &&
      !std::exchange(state.has_kept_opening, true) && AreDistinct(reports.opening())) {
    storage::Note note;
    *note.mutable_opening() = reports.opening();
    context.Keep({"", state.first_step}, std::move(note));
  }
  if (reports.workers() < 2 || state.batches < kWindow / 2 || state.repeats < 0.4 ||
      reports.has_one_batch())
    return;
  context.Suspect(
      event, {"share of the batches", state.repeats},
      {"duplicate_batches",
       "The data loader's workers all give the same batches.",
       {absl::StrCat(Percent(state.repeats),
                     " of the latest batches were the same as the one before, and the job has ",
                     Counted(reports.workers(), "worker"), ".")},
       "Split the data by `torch.utils.data.get_worker_info()`, and give each worker its own "
       "seed."});
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  const auto is_own = [&](const storage::Note* note) {
    return note->has_opening() && note->attempt_id() == ranks.attempt.id();
  };
  const auto own = std::ranges::find_if(ranks.notes, is_own);
  if (own == ranks.notes.end()) return;
  for (const storage::Note* earlier : std::span(ranks.notes.begin(), own)) {
    if (StepsBetween(earlier->step(), (*own)->step()) < 2 ||
        !std::ranges::equal(earlier->opening().hashes(), (*own)->opening().hashes()))
      continue;
    Raise(rule, ranks, 0, (*own)->step(), {"batches in a row", kOpeningBatches},
          {"replayed_data",
           "The resumed job reads its data from the beginning again.",
           {absl::StrCat("Its first ", kOpeningBatches,
                         " batches are those that an earlier attempt had from step ",
                         Grouped(earlier->step()), " on.")},
           "Save the data loader's place and the random state with the checkpoint, or skip the "
           "batches that were seen."},
          findings);
    return;
  }
}

const RuleType kRule = {
    .name = "repeated_batches", .tells = Tells::kCause, .on_report = OnReport, .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::repeated_batches
