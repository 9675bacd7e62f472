// Records whether a writer lives, what it has done, and how it ended.

#ifndef OUTFEED_SERVER_RUNS_WRITER_STATUS_H_
#define OUTFEED_SERVER_RUNS_WRITER_STATUS_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/runs/catalog.h"
#include "server/runs/records.pb.h"

namespace outfeed {

inline constexpr size_t kMaxMessageBytes = 4096;

// Records that a stream or call of the writer has opened, and returns its status.
absl::StatusOr<storage::WriterStatus> RecordOpening(Store& store, const Enrolment& writer,
                                                    absl::Time now, bool is_stream);

// Records that the writer is alive, and what it has done. An activity adds to the one that is
// stored.
absl::Status RecordHeartbeat(Store& store, const Enrolment& writer, absl::Time now,
                             const storage::Activity& activity = {});

// The stream that opened at `opened` has closed with no End.
absl::Status RecordClosing(Store& store, const Enrolment& writer, absl::Time opened, absl::Time now,
                           const storage::Activity& activity = {});

// The first End holds, except that a real one replaces "lost".
absl::Status RecordEnd(Store& store, const Enrolment& writer, const v1::End& end, absl::Time now,
                       const storage::Activity& activity = {});

// OUTCOME_LOST is only a guess by whoever found the spool, perhaps a copy of it. Told that it has
// ended, the writer itself would discard what it has still to send.
inline bool HasOwnEnd(const storage::WriterStatus& status) {
  return status.has_end() && status.end().outcome() != v1::OUTCOME_LOST;
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_WRITER_STATUS_H_
