// The methods of decode.proto, from request message to response message, without gRPC. The server
// and `outfeed decode --local` both go through here. decode.proto is the reference for each.

#ifndef OUTFEED_DECODER_SERVICE_DECODE_SERVICE_H_
#define OUTFEED_DECODER_SERVICE_DECODE_SERVICE_H_

#include <filesystem>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "decoder/service/work_context.h"
#include "formats/encoding.h"
#include "outfeed/v1/decode.pb.h"

namespace outfeed::ctc {

class ModelSet;

// Immutable, so any thread may call it. Copies share their models.
class DecodeService {
 public:
  // With no named models.
  DecodeService();

  // Reads the models' files; relative paths start from `folder`. An error names the model.
  static absl::StatusOr<DecodeService> Load(std::span<const v1::ModelConfig> models,
                                            const std::filesystem::path& folder,
                                            const TextEncoding& encoding = {});

  absl::Status Decode(const v1::DecodeRequest& request, v1::DecodeResponse& response,
                      const WorkContext& context = {}) const;
  absl::Status DecodeBatch(const v1::DecodeBatchRequest& request, v1::DecodeBatchResponse& response,
                           const WorkContext& context = {}) const;
  absl::Status Score(const v1::ScoreRequest& request, v1::ScoreResponse& response,
                     const WorkContext& context = {}) const;
  absl::Status Align(const v1::AlignRequest& request, v1::AlignResponse& response,
                     const WorkContext& context = {}) const;
  void ListModels(v1::ListModelsResponse& response) const;

  // For DecodeSession and Evaluate.
  const ModelSet& models() const { return *models_; }

 private:
  std::shared_ptr<const ModelSet> models_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_DECODE_SERVICE_H_
