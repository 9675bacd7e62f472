// What a run's writers logged and the store does not have.

#ifndef OUTFEED_SERVER_RUNS_GAPS_H_
#define OUTFEED_SERVER_RUNS_GAPS_H_

#include <string>

#include "absl/status/statusor.h"
#include "outfeed/v1/run.pb.h"
#include "server/runs/catalog.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"

namespace outfeed {

// Repeating it for the same batches is harmless.
absl::Status RecordGap(Store& store, const Enrolment& writer, const storage::GapRecord& gap);

// A writer's gaps, taken together.
struct WriterGaps {
  v1::Tally size;
  // The key of the first whose size is not known, or "".
  std::string unsized_key;
};

absl::StatusOr<WriterGaps> ReadGapsOf(Store& store, const Enrolment& writer);

absl::Status SetGapSize(Store& store, const Enrolment& writer, const std::string& key,
                        const v1::Tally& size);

// Fills in `gaps` and `gap_count`.
absl::Status ReadGaps(Store& store, const RunView& run, v1::GetRunResponse& response);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_GAPS_H_
