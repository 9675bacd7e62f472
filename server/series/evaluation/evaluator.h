#ifndef OUTFEED_SERVER_SERIES_EVALUATION_EVALUATOR_H_
#define OUTFEED_SERVER_SERIES_EVALUATION_EVALUATOR_H_

#include <atomic>

#include "absl/status/status.h"
#include "decoder/service/decode_service.h"
#include "outfeed/v1/batch.pb.h"
#include "server/base/reloadable.h"
#include "server/base/work_pool.h"
#include "server/series/evaluation/slot_shares.h"
#include "server/series/shard_scheduler.h"

namespace outfeed {

// Takes evaluation records, and decodes their emissions in the background. What it has taken
// survives a restart. Any thread may call it.
class Evaluator {
 public:
  // The decoding itself is done on `pool`.
  Evaluator(Store& store, const Reloadable<ctc::DecodeService>& decoder, WorkPool& pool);
  ~Evaluator() { closing_ = true; }

  // Takes on the work that earlier servers left.
  absl::Status Resume() { return scheduler_.Resume(); }

  // Of the record's input alone.
  absl::Status Check(const v1::EvaluationRecord& record) const;

  // Blocks until the checked evaluation records of `batch` are durable.
  absl::Status Take(const ShardId& shard, uint8_t slot, const v1::Batch& batch);

 private:
  absl::StatusOr<absl::Duration> Visit(const ShardId& shard);

  Store& store_;
  const Reloadable<ctc::DecodeService>& decoder_;
  WorkPool& pool_;
  std::atomic<bool> closing_ = false;
  SlotShares shares_;
  ShardScheduler scheduler_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_EVALUATION_EVALUATOR_H_
