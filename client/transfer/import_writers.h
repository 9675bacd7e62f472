#ifndef OUTFEED_CLIENT_TRANSFER_IMPORT_WRITERS_H_
#define OUTFEED_CLIENT_TRANSFER_IMPORT_WRITERS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cpp/logging/batch_builder.h"
#include "client/transfer/import.h"
#include "client/transfer/server_calls.h"
#include "formats/logs/log_sink.h"
#include "outfeed/v1/ingest.pb.h"

namespace outfeed {

// An import's side jobs, one for each rank. One batch is on its way while the next is gathered.
// There is no spool, since the log itself is one. For one thread.
class ImportWriters {
 public:
  struct Guards {
    // Asked before a batch leaves.
    std::function<absl::Status()> before_batch;
    // Asked on another thread, before each try at delivering it.
    std::function<absl::Status()> before_try;
    // Told when the server has kept a batch waiting for some seconds.
    std::function<void()> on_delay;
  };

  // Counts in `result` what the server acknowledges.
  ImportWriters(ServerCalls& calls, std::string run, Guards guards, ImportResult& result);

  // Before anything is sent.
  void set_source(v1::ImportSource source) { source_ = std::move(source); }
  // Makes a writer known to the run, which is created if need be.
  absl::Status Enrol(uint32_t rank);
  void HoldTo(std::string run_id) { run_id_ = std::move(run_id); }

  // Stamps must have times.
  absl::Status Add(const logs::Stamp& stamp, std::span<const Scalar> values);
  absl::Status Add(const logs::Stamp& stamp, std::string_view name,
                   const logs::LoggedTensor& tensor);
  void AddConfig(uint32_t rank, std::string_view json);

  // Returns once all that was added is durable.
  absl::Status Flush();
  // Returns once what has been sent is durable.
  absl::Status Settle();
  // A batch has been given up on, and may yet arrive.
  bool in_doubt() const { return in_doubt_; }

 private:
  struct Writer {
    BatchBuilder builder;
    uint64_t batches = 0;
    uint64_t rows = 0;
  };

  v1::WriteRequest RequestOf(uint32_t rank) const;
  absl::Status SendIfFull(uint32_t rank, Writer& writer, size_t bytes_before);
  absl::Status Send(uint32_t rank, Writer& writer);
  absl::Status SendAll();

  ServerCalls& calls_;
  const std::string run_;
  const std::string id_;
  const Guards guards_;
  ImportResult& result_;
  std::string run_id_;
  v1::ImportSource source_;
  std::map<uint32_t, Writer> writers_;
  size_t gathered_bytes_ = 0;
  bool in_doubt_ = false;
  ImportResult::Counts sent_;
  std::future<absl::Status> delivery_;
};

// Random.
std::string NewImportId();

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_IMPORT_WRITERS_H_
