// Working out the size of a gap from what a writer says that it has logged.

#ifndef OUTFEED_SERVER_INGEST_MISSING_RECORDS_H_
#define OUTFEED_SERVER_INGEST_MISSING_RECORDS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "outfeed/v1/writer.pb.h"
#include "server/runs/catalog.h"
#include "server/series/blobs.h"

namespace outfeed {

// How many records the store has of a writer's batches up to `last_batch`. It blocks.
absl::StatusOr<v1::Tally> CountStored(BlobCache& blobs, const Enrolment& writer,
                                      uint64_t last_batch);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_MISSING_RECORDS_H_
