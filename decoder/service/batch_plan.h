#ifndef OUTFEED_DECODER_SERVICE_BATCH_PLAN_H_
#define OUTFEED_DECODER_SERVICE_BATCH_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "decoder/emissions.h"
#include "decoder/path.h"
#include "decoder/service/decode_plan.h"
#include "decoder/service/model_set.h"
#include "decoder/service/work_context.h"
#include "outfeed/v1/ctc.pb.h"

namespace outfeed::ctc {

// A batch that is ready to decode: all that concerns it as a whole has been checked, and no value
// has been read. It borrows from the message and the models.
class BatchPlan {
 public:
  struct Row {
    // Its place in the batch.
    int64_t index = 0;
    // Or what is wrong with its length.
    absl::StatusOr<Emissions> emissions;
  };

  static absl::StatusOr<BatchPlan> Create(const ModelSet& models, const v1::EmissionBatch& batch,
                                          const v1::EmissionFormat& format,
                                          const v1::DecodeOptions& options);

  const Format& format() const { return plan_.format(); }
  // With the padding.
  int64_t row_count() const { return row_count_; }
  std::span<const Row> real_rows() const { return real_rows_; }

  // Decodes the real rows, and gives `take` each one's place among them and its outcome, on any of
  // the context's threads. Fails only if cancelled.
  absl::Status Run(
      const WorkContext& context,
      absl::FunctionRef<void(size_t, const absl::StatusOr<std::vector<Path>>&)> take) const;

 private:
  BatchPlan(DecodePlan plan, int64_t row_count) : plan_(std::move(plan)), row_count_(row_count) {}

  DecodePlan plan_;
  int64_t row_count_;
  std::vector<Row> real_rows_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_BATCH_PLAN_H_
