#ifndef OUTFEED_SERVER_INGEST_ACTIVITY_TRACKER_H_
#define OUTFEED_SERVER_INGEST_ACTIVITY_TRACKER_H_

#include <cstdint>

#include "absl/time/time.h"
#include "outfeed/v1/batch.pb.h"
#include "server/runs/records.pb.h"

namespace outfeed {

// Follows a writer's batches, for the Activity of its status. It asks for a write only where that
// may change whether the writer trains or from where, which is a few dozen times in a writer's
// life.
class ActivityTracker {
 public:
  enum class Change { kSlight, kProgress, kSeries };

  ActivityTracker() = default;
  // Of a side job, only when it first logged matters.
  ActivityTracker(storage::Activity stored, absl::Duration clock_offset, bool is_side_job);

  // For a cleaned batch. Unless the change is slight, record it before the batch is stored.
  Change Add(const v1::Batch& batch);

  storage::Activity& activity() { return activity_; }

 private:
  // Returns whether it has learnt of a series or its stride.
  bool AddStarts(const v1::Batch& batch);

  storage::Activity activity_;
  absl::Duration clock_offset_;
  bool is_side_job_ = false;
  // As they were at the last change that was not slight.
  int64_t recorded_step_ = 0;
  int64_t recorded_us_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_ACTIVITY_TRACKER_H_
