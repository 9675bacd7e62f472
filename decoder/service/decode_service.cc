#include "decoder/service/decode_service.h"

#include <utility>
#include <vector>

#include "decoder/alignment.h"
#include "decoder/service/batch_plan.h"
#include "decoder/service/decode_plan.h"
#include "decoder/service/format.h"
#include "decoder/service/limits.h"
#include "decoder/service/model_set.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

absl::StatusOr<std::vector<int32_t>> LabelsToAlign(const Input& input,
                                                   const v1::Transcript& transcript) {
  OUTFEED_ASSIGN_OR_RETURN(std::vector<int32_t> labels, input.format.LabelsOf(transcript));
  OUTFEED_RETURN_IF_ERROR(
      kAlignmentLimit.Check(static_cast<double>(labels.size()) * input.emissions.frames()));
  return labels;
}

}  // namespace

DecodeService::DecodeService() : models_(std::make_shared<const ModelSet>()) {}

absl::StatusOr<DecodeService> DecodeService::Load(std::span<const v1::ModelConfig> models,
                                                  const std::filesystem::path& folder,
                                                  const TextEncoding& encoding) {
  OUTFEED_ASSIGN_OR_RETURN(ModelSet loaded, ModelSet::Load(models, folder, encoding));
  DecodeService service;
  service.models_ = std::make_shared<const ModelSet>(std::move(loaded));
  return service;
}

absl::Status DecodeService::Decode(const v1::DecodeRequest& request, v1::DecodeResponse& response,
                                   const WorkContext& context) const {
  OUTFEED_ASSIGN_OR_RETURN(const Input input,
                           Input::Create(*models_, request.emissions(), request.format()));
  OUTFEED_ASSIGN_OR_RETURN(const DecodePlan plan,
                           DecodePlan::Create(input.format, request.options()));
  OUTFEED_RETURN_IF_ERROR(plan.CheckSize(input.emissions.frames(), input.emissions.frames()));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<Path> paths,
                           plan.Run(input.emissions, context.cancelled));
  input.format.ToProto(paths, *response.mutable_hypotheses());
  return absl::OkStatus();
}

absl::Status DecodeService::DecodeBatch(const v1::DecodeBatchRequest& request,
                                        v1::DecodeBatchResponse& response,
                                        const WorkContext& context) const {
  OUTFEED_ASSIGN_OR_RETURN(
      const BatchPlan batch,
      BatchPlan::Create(*models_, request.batch(), request.format(), request.options()));
  std::vector<v1::DecodedRow*> rows(batch.row_count());
  for (v1::DecodedRow*& row : rows) {
    row = response.add_rows();
    row->set_padding(true);
  }
  return batch.Run(context, [&](size_t i, const absl::StatusOr<std::vector<Path>>& paths) {
    v1::DecodedRow& row = *rows[batch.real_rows()[i].index];
    row.set_padding(false);
    if (paths.ok()) {
      batch.format().ToProto(*paths, *row.mutable_hypotheses());
    } else {
      row.set_error(paths.status().message());
    }
  });
}

absl::Status DecodeService::Score(const v1::ScoreRequest& request, v1::ScoreResponse& response,
                                  const WorkContext& context) const {
  OUTFEED_ASSIGN_OR_RETURN(const Input input,
                           Input::Create(*models_, request.emissions(), request.format()));
  OUTFEED_ASSIGN_OR_RETURN(const auto labels, LabelsToAlign(input, request.transcript()));
  OUTFEED_ASSIGN_OR_RETURN(
      const double log_prob,
      ScoreLabels(input.emissions, labels, input.format.blank(), context.cancelled));
  response.set_log_prob(log_prob);
  return absl::OkStatus();
}

absl::Status DecodeService::Align(const v1::AlignRequest& request, v1::AlignResponse& response,
                                  const WorkContext& context) const {
  OUTFEED_ASSIGN_OR_RETURN(const Input input,
                           Input::Create(*models_, request.emissions(), request.format()));
  OUTFEED_ASSIGN_OR_RETURN(const auto labels, LabelsToAlign(input, request.transcript()));
  OUTFEED_ASSIGN_OR_RETURN(const Path path, AlignLabels(input.emissions, labels,
                                                        input.format.blank(), context.cancelled));
  input.format.ToProto(path, *response.mutable_alignment());
  return absl::OkStatus();
}

void DecodeService::ListModels(v1::ListModelsResponse& response) const {
  for (const Model& model : models_->all()) *response.add_models() = model.info;
  v1::DecodeLimits& limits = *response.mutable_limits();
  limits.set_max_frames(kFramesLimit.most);
  limits.set_max_classes(kClassesLimit.most);
  limits.set_max_beam_width(kBeamWidthLimit.most);
  limits.set_max_search_size(kSearchLimit.most);
  limits.set_max_rows(kRowsLimit.most);
  limits.set_max_alignment_size(kAlignmentLimit.most);
  limits.set_max_hotword_bytes(kHotwordBytesLimit.most);
  limits.set_max_result_size(kResultLimit.most);
}

}  // namespace outfeed::ctc
