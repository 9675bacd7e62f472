#ifndef OUTFEED_SERVER_INGEST_BATCH_CHECK_H_
#define OUTFEED_SERVER_INGEST_BATCH_CHECK_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "outfeed/v1/batch.pb.h"

namespace outfeed {

inline constexpr size_t kMaxNameBytes = 1024;
inline constexpr int kMaxBatchValues = 1 << 21;
inline constexpr size_t kMaxBatchBytes = 256 << 20;

// What was wrong with a batch.
struct Faults {
  uint64_t points = 0;
  uint64_t tensors = 0;
  uint64_t evaluations = 0;
  // The first few.
  std::string reasons;

  void AddReason(std::string_view reason);
};

// Makes `batch` fit for the journal: takes out whatever is invalid, keeping the rest, and replaces
// the elements of each tensor with their summary.
Faults CleanBatch(v1::Batch& batch,
                  absl::FunctionRef<absl::Status(const v1::EvaluationRecord&)> check_evaluation);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_BATCH_CHECK_H_
