#ifndef OUTFEED_SERVER_INGEST_BATCH_CHECK_H_
#define OUTFEED_SERVER_INGEST_BATCH_CHECK_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "outfeed/v1/batch.pb.h"
#include "outfeed/v1/writer.pb.h"

namespace outfeed {

inline constexpr size_t kMaxNameBytes = 1024;
inline constexpr int kMaxBatchValues = 1 << 21;
inline constexpr size_t kMaxBatchBytes = 256 << 20;

// What was wrong with a batch.
struct Faults {
  // The records that were taken out.
  v1::Tally removed;
  // The first few.
  std::string reasons;

  void AddReason(std::string_view reason);
};

// Takes whatever is invalid out of `batch`, keeping the rest, and gives each tensor its summary.
Faults CleanBatch(v1::Batch& batch,
                  absl::FunctionRef<absl::Status(const v1::EvaluationRecord&)> check_evaluation);

// Takes the elements out of a cleaned batch, which is then fit for the journal. Returns the bytes
// of each tensor, empty for one that came as a summary alone.
std::vector<std::string> TakeElements(v1::Batch& batch);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_BATCH_CHECK_H_
