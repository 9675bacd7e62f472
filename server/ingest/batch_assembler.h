#ifndef OUTFEED_SERVER_INGEST_BATCH_ASSEMBLER_H_
#define OUTFEED_SERVER_INGEST_BATCH_ASSEMBLER_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "outfeed/v1/ingest.pb.h"

namespace outfeed {

// Joins the parts that one stream sends into batches. One thread at a time may call it.
class BatchAssembler {
 public:
  static constexpr int64_t kMaxHeldBytes = 256 << 20;

  // `held_bytes` is shared by all streams, and counts what they hold of unfinished batches.
  explicit BatchAssembler(std::atomic<int64_t>& held_bytes) : held_bytes_(held_bytes) {}
  BatchAssembler(const BatchAssembler&) = delete;
  ~BatchAssembler() { held_bytes_ -= reserved_; }

  bool in_the_middle() const { return missing_ > 0; }

  // Returns the serialised batch once `part` completes it: empty if it is past kMaxBatchBytes, and
  // so was not kept. RESOURCE_EXHAUSTED if the server holds too many unfinished batches now.
  absl::StatusOr<std::optional<std::string>> Add(v1::BatchPart& part);

 private:
  std::atomic<int64_t>& held_bytes_;
  int64_t reserved_ = 0;
  uint64_t number_ = 0;
  uint64_t total_bytes_ = 0;
  uint64_t missing_ = 0;
  std::string bytes_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_BATCH_ASSEMBLER_H_
