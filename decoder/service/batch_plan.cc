#include "decoder/service/batch_plan.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "decoder/service/format.h"
#include "decoder/service/limits.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"
#include "tensor/row_mask.h"

namespace outfeed::ctc {

absl::StatusOr<BatchPlan> BatchPlan::Create(const ModelSet& models, const v1::EmissionBatch& batch,
                                            const v1::EmissionFormat& format,
                                            const v1::DecodeOptions& options) {
  OUTFEED_ASSIGN_OR_RETURN(const EmissionKind kind, ResolveKind(models, format));
  OUTFEED_ASSIGN_OR_RETURN(const TensorView view, ViewOfEmissions(batch.emissions()));
  const BatchLayout layout =
      batch.time_major() ? BatchLayout::kTimeMajor : BatchLayout::kBatchMajor;
  OUTFEED_ASSIGN_OR_RETURN(const EmissionBatch values, EmissionBatch::Create(view, kind, layout));
  if (!batch.lengths().empty() && batch.lengths_size() != values.rows()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "there are %d lengths, but the batch has %d rows; give one for each, and check time_major",
        batch.lengths_size(), values.rows()));
  }
  OUTFEED_RETURN_IF_ERROR(kRowsLimit.Check(values.rows()));
  OUTFEED_RETURN_IF_ERROR(kFramesLimit.Check(values.frames()));
  OUTFEED_ASSIGN_OR_RETURN(const RowMask mask, outfeed::FromProto(batch.mask()));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<RowRange> ranges, mask.RealRows(values.rows()));
  OUTFEED_ASSIGN_OR_RETURN(Format resolved, Format::Create(models, format, values.classes()));
  OUTFEED_ASSIGN_OR_RETURN(DecodePlan plan, DecodePlan::Create(std::move(resolved), options));

  BatchPlan made(std::move(plan), values.rows());
  int64_t frames = 0;
  for (const RowRange& range : ranges) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      const int64_t length = batch.lengths().empty() ? values.frames() : batch.lengths(row);
      made.real_rows_.push_back({row, values.Row(row, length)});
      if (made.real_rows_.back().emissions.ok()) frames += length;
    }
  }
  OUTFEED_RETURN_IF_ERROR(made.plan_.CheckSize(frames, frames));
  return made;
}

absl::Status BatchPlan::Run(
    const WorkContext& context,
    absl::FunctionRef<void(size_t, const absl::StatusOr<std::vector<Path>>&)> take) const {
  context.ForEach(real_rows_.size(), [&](size_t i) {
    const absl::StatusOr<Emissions>& emissions = real_rows_[i].emissions;
    take(i, emissions.ok() ? plan_.Run(*emissions, context.cancelled) : emissions.status());
  });
  return CheckLive(context.cancelled);
}

}  // namespace outfeed::ctc
