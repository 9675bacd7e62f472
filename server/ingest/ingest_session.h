#ifndef OUTFEED_SERVER_INGEST_INGEST_SESSION_H_
#define OUTFEED_SERVER_INGEST_INGEST_SESSION_H_

#include <memory>

#include "server/base/stream.h"
#include "server/base/work_pool.h"
#include "server/ingest/batch_assembler.h"
#include "server/ingest/committer.h"
#include "server/ingest/run_watch.h"
#include "server/ingest/writer_connection.h"

namespace outfeed {

// What all Ingest streams share. It must outlive them.
struct StreamParts {
  IngestParts ingest;
  Committer& committer;
  RunWatch& watch;
  // Checks batches and summarises tensors.
  WorkPool& batch_pool;
  // Opens and ends writers, which mostly waits for the disk.
  WorkPool& writer_pool;
  UnfinishedBatches unfinished_batches = {};
};

// Serves one Ingest stream.
std::shared_ptr<StreamHandler> StartIngestSession(StreamParts& parts,
                                                  std::shared_ptr<Stream> stream);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_INGEST_SESSION_H_
