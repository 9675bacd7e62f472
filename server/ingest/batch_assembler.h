#ifndef OUTFEED_SERVER_INGEST_BATCH_ASSEMBLER_H_
#define OUTFEED_SERVER_INGEST_BATCH_ASSEMBLER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "outfeed/v1/ingest.pb.h"

namespace outfeed {

// The memory that all streams share for batches that are still arriving. Any thread may call it.
class UnfinishedBatches {
 public:
  static constexpr uint64_t kMaxBytes = 256 << 20;
  // A batch that has had no part for so long gives way to one that needs its room.
  static constexpr absl::Duration kPatience = absl::Seconds(10);

 private:
  friend class BatchAssembler;

  struct Held {
    uint64_t reserved = 0;
    absl::Time advanced;
    std::string bytes;
  };

  absl::Status Begin(const void* owner, uint64_t total_bytes, absl::Time now);
  absl::Status Append(const void* owner, std::string_view data, absl::Time now);
  // Absent if it has given way.
  std::optional<std::string> Release(const void* owner);

  absl::Mutex mutex_;
  absl::flat_hash_map<const void*, Held> held_ ABSL_GUARDED_BY(mutex_);
};

// Joins the parts that one stream sends into batches. One thread at a time may call it.
class BatchAssembler {
 public:
  explicit BatchAssembler(UnfinishedBatches& shared) : shared_(shared) {}
  BatchAssembler(const BatchAssembler&) = delete;
  ~BatchAssembler() { shared_.Release(this); }

  bool in_the_middle() const { return missing_ > 0; }

  // Returns the serialised batch once `part` completes it: empty if it is past kMaxBatchBytes, and
  // so was not kept. RESOURCE_EXHAUSTED if there is no room for it now, or it has given way.
  absl::StatusOr<std::optional<std::string>> Add(v1::BatchPart& part, absl::Time now);

 private:
  UnfinishedBatches& shared_;
  uint64_t number_ = 0;
  uint64_t total_bytes_ = 0;
  uint64_t missing_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_BATCH_ASSEMBLER_H_
