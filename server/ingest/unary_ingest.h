#ifndef OUTFEED_SERVER_INGEST_UNARY_INGEST_H_
#define OUTFEED_SERVER_INGEST_UNARY_INGEST_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "outfeed/v1/ingest.pb.h"
#include "server/ingest/writer_connection.h"

namespace outfeed {

// The Write and Log methods. Any thread may call them, and they block.
class UnaryIngest {
 public:
  explicit UnaryIngest(const IngestParts& parts);

  absl::Status Write(const Call& call, const v1::WriteRequest& request,
                     v1::WriteResponse& response);
  absl::Status Log(const Call& call, const v1::LogRequest& request, v1::LogResponse& response);

 private:
  absl::Status Commit(WriterConnection& connection, v1::Batch batch, v1::IngestResponse& state);
  // Under the lock of the run and rank that `hello` names.
  absl::Status LogAsNextBatch(const Call& call, const v1::LogRequest& request, v1::Hello hello,
                              v1::Batch batch, v1::LogResponse& response);

  const IngestParts parts_;
  // Log calls are batches of a side job that this process alone numbers, one call at a time.
  std::atomic<uint64_t> log_writer_;
  std::array<absl::Mutex, 64> log_mutexes_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_UNARY_INGEST_H_
