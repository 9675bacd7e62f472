// Going through the records of a batch, whatever their kinds.

#ifndef OUTFEED_SERVER_INGEST_BATCH_RECORDS_H_
#define OUTFEED_SERVER_INGEST_BATCH_RECORDS_H_

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "outfeed/v1/batch.pb.h"
#include "server/runs/tally.h"
#include "server/series/kinds/kinds.h"

namespace outfeed {

// Evaluations arrive as a kind of record does, but are kept apart, and make scalar series.
struct Evaluations {
  static constexpr int kTallyField = v1::Tally::kEvaluationsFieldNumber;
  static constexpr std::string_view kSingular = "evaluation";

  static const auto& ListIn(const v1::Batch& batch) { return batch.evaluations(); }
  static auto& ListIn(v1::Batch& batch) { return *batch.mutable_evaluations(); }
};

// Calls `visit`, a void(List), for all that arrives as a list of messages: all but scalars.
template <typename Visit>
void ForEachList(Visit visit) {
  ForEachKind([&]<typename Kind>(Kind kind) {
    if constexpr (!std::is_same_v<Kind, ScalarKind>) visit(kind);
    return absl::OkStatus();
  }).IgnoreError();
  visit(Evaluations());
}

// Calls `visit`, a void(const auto& message), for each record that is not a scalar.
template <typename Visit>
void ForEachMessage(const v1::Batch& batch, Visit visit) {
  ForEachList([&]<typename List>(List) {
    for (const auto& message : List::ListIn(batch)) visit(message);
  });
}

inline void CountRecords(const v1::Batch& batch, v1::Tally& tally) {
  tally.set_points(tally.points() + batch.scalars().values_size());
  ForEachList(
      [&]<typename List>(List) { AddCount(List::kTallyField, List::ListIn(batch).size(), tally); });
}

// Takes out and counts the values that `refuse`, a bool(uint32_t name_index, int64_t epoch), picks.
template <typename Refuse>
void RemoveScalars(v1::ScalarRows& rows, Refuse refuse, v1::Tally& removed) {
  int next = 0;
  int kept = 0;
  for (int row = 0; row < rows.sizes_size(); ++row) {
    const int kept_before = kept;
    const int64_t epoch = rows.epochs().empty() ? kNoEpoch : rows.epochs(row);
    for (const int end = next + rows.sizes(row); next < end; ++next) {
      if (refuse(rows.name_indexes(next), epoch)) continue;
      rows.set_name_indexes(kept, rows.name_indexes(next));
      rows.set_values(kept++, rows.values(next));
    }
    rows.set_sizes(row, kept - kept_before);
  }
  rows.mutable_name_indexes()->Truncate(kept);
  rows.mutable_values()->Truncate(kept);
  removed.set_points(removed.points() + next - kept);
}

// Takes out and counts the other records that `refuse`, a bool(List, auto& message), picks.
template <typename Refuse>
void RemoveMessages(v1::Batch& batch, Refuse refuse, v1::Tally& removed) {
  ForEachList([&]<typename List>(List list) {
    auto& messages = List::ListIn(batch);
    int kept = 0;
    for (int i = 0; i < messages.size(); ++i) {
      if (!refuse(list, messages[i])) messages.SwapElements(kept++, i);
    }
    AddCount(List::kTallyField, messages.size() - kept, removed);
    messages.DeleteSubrange(kept, messages.size() - kept);
  });
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_BATCH_RECORDS_H_
