#include "server/series/evaluation/evaluator.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "decoder/service/evaluation.h"
#include "server/runs/catalog.h"
#include "server/series/evaluation/part_store.h"

namespace outfeed {
namespace {

// After this long, other runs get their turn.
constexpr absl::Duration kTurn = absl::Seconds(1);
// A record that cannot be decoded now, say because its model has left the config, may be later.
constexpr std::string_view kKept = " (its emissions are kept)";

void Count(const ctc::EvaluatedRow& row, storage::ErrorCounts& counts) {
  counts.set_rows(counts.rows() + 1);
  counts.set_character_edits(counts.character_edits() + row.characters.edits);
  counts.set_reference_characters(counts.reference_characters() + row.characters.reference_length);
  counts.set_word_edits(counts.word_edits() + row.words.edits);
  counts.set_reference_words(counts.reference_words() + row.words.reference_length);
}

storage::WorstRows Worst(std::vector<ctc::EvaluatedRow> rows) {
  std::erase_if(rows,
                [](const auto& row) { return row.characters.edits == 0 && row.failure.ok(); });
  std::ranges::stable_sort(rows, std::greater(), [](const auto& r) { return r.characters.edits; });
  rows.resize(std::min(rows.size(), kMaxWorstRows));
  storage::WorstRows worst;
  for (const ctc::EvaluatedRow& row : rows) {
    storage::WrongRow& wrong = *worst.add_rows();
    wrong.set_row(row.row);
    wrong.set_reference(row.reference);
    wrong.set_hypothesis(row.hypothesis);
    wrong.set_failure(row.failure.message());
    Count(row, *wrong.mutable_counts());
  }
  return worst;
}

}  // namespace

Evaluator::Evaluator(Store& store, const Reloadable<ctc::DecodeService>& decoder, WorkPool& pool)
    : store_(store),
      decoder_(decoder),
      pool_(pool),
      scheduler_(store, "evaluating", 1, [this](const ShardId& shard) { return Visit(shard); }) {}

absl::Status Evaluator::Check(const v1::EvaluationRecord& record) const {
  if (record.has_ctc()) return ctc::CheckEvaluation(*decoder_.Get(), record.ctc());
  if (record.has_norm()) {
    if (record.norm().share() < record.norm().share_count()) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrFormat("it is share %d of %d, counting from 0",
                                                      record.norm().share(),
                                                      record.norm().share_count()));
  }
  if (!record.has_predictions()) {
    return absl::InvalidArgumentError("it has neither `ctc` nor `predictions` nor `norm`");
  }
  const v1::Predictions& given = record.predictions();
  if (given.scores_size() == given.labels_size()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("it has %d scores but %d labels", given.scores_size(), given.labels_size()));
}

absl::Status Evaluator::Take(const ShardId& shard, uint8_t slot, const v1::Batch& batch) {
  OUTFEED_ASSIGN_OR_RETURN(const ShardScheduler::Lease lease, scheduler_.Hold(shard));
  OUTFEED_RETURN_IF_ERROR(StoreEvaluations(store_, shard, slot, batch));
  if (store_.shared()) shares_.NoteTaken(shard, slot);
  scheduler_.Wake(shard, absl::ZeroDuration());
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> Evaluator::Visit(const ShardId& shard) {
  const absl::Time end_of_turn = absl::Now() + kTurn;
  const ctc::WorkContext context = {
      .cancelled = [this] { return closing_.load(); },
      .parallel_for = [this](size_t count, auto body) { pool_.ParallelFor(count, body); }};
  absl::Status undecodable;
  bool left_to_others = false;
  std::optional<PartId> after;
  // The next one is last.
  std::vector<WaitingEvaluation> fetched;
  while (true) {
    if (fetched.empty()) {
      OUTFEED_ASSIGN_OR_RETURN(fetched, NextWaiting(store_, shard, after));
      std::ranges::reverse(fetched);
    }
    if (fetched.empty()) break;
    const WaitingEvaluation waiting = std::move(fetched.back());
    fetched.pop_back();
    const PartId id = waiting.id;
    after = id;
    if (!shares_.IsOurs(shard, id.slot, {id.batch, id.item}, absl::Now())) {
      after = PartId{id.slot, UINT64_MAX, UINT32_MAX};
      std::erase_if(fetched, [&](const auto& later) { return later.id.slot == id.slot; });
      left_to_others = true;
      continue;
    }

    absl::StatusOr<std::vector<ctc::EvaluatedRow>> rows;
    absl::Notification decoded;
    pool_.Submit([&] {
      rows = ctc::Evaluate(*decoder_.Get(), waiting.evaluation, context);
      decoded.Notify();
    });
    decoded.WaitForNotification();
    if (closing_) return absl::ZeroDuration();
    if (!rows.ok()) {
      undecodable = absl::FailedPreconditionError(absl::StrCat(rows.status().message(), kKept));
      continue;
    }

    OUTFEED_ASSIGN_OR_RETURN(const auto run, ReadRunRecord(store_, shard.run_id));
    if (run.deleted_us() != 0) {
      shares_.Forget(shard);
      return absl::InfiniteDuration();
    }
    storage::ErrorCounts counts;
    for (const ctc::EvaluatedRow& row : *rows) Count(row, counts);
    OUTFEED_RETURN_IF_ERROR(StoreResult(store_, shard, waiting, counts, Worst(*std::move(rows))));
    if (absl::Now() > end_of_turn) return absl::ZeroDuration();
  }
  OUTFEED_RETURN_IF_ERROR(undecodable);
  if (left_to_others) return SlotShares::kPatience;
  shares_.Forget(shard);
  return absl::InfiniteDuration();
}

}  // namespace outfeed
