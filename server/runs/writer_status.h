// What became of a run's writers: whether they live, how they ended, and what they lost.

#ifndef OUTFEED_SERVER_RUNS_WRITER_STATUS_H_
#define OUTFEED_SERVER_RUNS_WRITER_STATUS_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "outfeed/v1/run.pb.h"
#include "server/runs/catalog.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"

namespace outfeed {

// A living writer is recorded this often, and counts as lost after this much silence.
inline constexpr absl::Duration kSightingInterval = absl::Seconds(15);
inline constexpr absl::Duration kLostAfter = absl::Seconds(60);
inline constexpr size_t kMaxMessageBytes = 4096;

// Records that the writer is alive, unless that was done recently. Returns whether it has ended.
absl::StatusOr<bool> RecordSighting(Store& store, const Enrolment& writer, absl::Time now);

// The first End holds, except that a real one replaces "lost".
absl::Status RecordEnd(Store& store, const Enrolment& writer, const v1::End& end, absl::Time now);

// Repeating it for the same batches is harmless.
absl::Status RecordGap(Store& store, const Enrolment& writer, const storage::GapRecord& gap);

struct RunStatus {
  v1::RunState state = v1::RUN_STATE_FINISHED;
  absl::Time updated;
  std::vector<v1::Attempt> attempts;
};

absl::StatusOr<RunStatus> ReadRunStatus(Store& store, const RunView& run, absl::Time now);

// Fills in `gaps` and `gap_count`.
absl::Status ReadGaps(Store& store, const RunView& run, v1::GetRunResponse& response);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_WRITER_STATUS_H_
