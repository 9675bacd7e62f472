// Where the parts of derived metrics are kept. Each is keyed by the writer, batch and item that it
// came from, so storing or decoding it twice changes nothing.

#ifndef OUTFEED_SERVER_SERIES_EVALUATION_PART_STORE_H_
#define OUTFEED_SERVER_SERIES_EVALUATION_PART_STORE_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "outfeed/v1/batch.pb.h"
#include "server/runs/run_view.h"
#include "server/series/evaluation/parts.pb.h"
#include "server/series/snapshot.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {

// So many are kept of each record, so the worst as many of a step are always among them.
inline constexpr size_t kMaxWorstRows = 20;

// Within a shard.
struct PartId {
  uint8_t slot = 0;
  uint64_t batch = 0;
  uint32_t item = 0;
};

struct Part {
  std::string name;
  const WriterInfo* writer = nullptr;
  PartId id;
  storage::PartHeader header;
  std::optional<storage::ErrorCounts> counts;

  bool is_ctc() const { return !header.predictions() && !header.has_norm(); }
  bool pending() const { return is_ctc() && !counts.has_value(); }
  Stamp stamp() const {
    return {header.step(), header.time_ms(), header.epoch(), static_cast<int64_t>(id.batch)};
  }
};

// Stores the evaluation records of a batch, which have been checked.
absl::Status StoreEvaluations(Store& store, const ShardId& shard, uint8_t slot,
                              const v1::Batch& batch);

// Emissions that wait to be decoded.
struct WaitingEvaluation {
  std::string name;
  PartId id;
  v1::CtcEvaluation evaluation;
};

// The first few after `after`, as many as one reply of a database holds. Empty if there are none.
absl::StatusOr<std::vector<WaitingEvaluation>> NextWaiting(Store& store, const ShardId& shard,
                                                           std::optional<PartId> after);

// Whether any emissions wait, of any run with this one's id.
absl::StatusOr<bool> AnyWaiting(Store& store, const RunView& run);

// Stores the result, and then drops the emissions.
absl::Status StoreResult(Store& store, const ShardId& shard, const WaitingEvaluation& waiting,
                         const storage::ErrorCounts& counts, const storage::WorstRows& worst);

// Deletes all that is kept of these writers' evaluations.
absl::Status EraseParts(Store& store, const ShardId& shard, const std::set<uint8_t>& slots);

// The parts of the batches up to `reached`. Those of one name and writer are together, in order.
// With `names`, those of other names are left out.
absl::StatusOr<std::vector<Part>> ReadParts(Store& store, const RunView& run,
                                            const Positions& reached,
                                            const std::optional<std::vector<std::string>>& names);

// A serialised ScoreSet or WorstRows.
absl::StatusOr<std::string> ReadDetail(Store& store, const RunView& run, const Part& part);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_EVALUATION_PART_STORE_H_
