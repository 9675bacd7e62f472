#include "client/cli/commands/decode_engine.h"

#include "client/cpp/decoding/requests.h"
#include "decoder/service/decode_session.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"

namespace outfeed::cli {

absl::StatusOr<DecodeEngine> DecodeEngine::Local(EmissionFormat format, v1::ModelConfig language,
                                                 const TextEncoding& encoding) {
  if (language.ByteSizeLong() == 0) return DecodeEngine(ctc::DecodeService(), std::move(format));
  language.set_name("local");
  language.set_kind(format.kind);
  if (format.blank) language.set_blank(*format.blank);
  language.mutable_vocabulary()->Assign(format.vocabulary.begin(), format.vocabulary.end());
  language.set_vocabulary_style(format.vocabulary_style);
  OUTFEED_ASSIGN_OR_RETURN(ctc::DecodeService service,
                           ctc::DecodeService::Load({&language, 1}, "", encoding));
  return DecodeEngine(std::move(service), EmissionFormat{.model = "local"});
}

absl::StatusOr<DecodeEngine::Hypotheses> DecodeEngine::Decode(const TensorView& emissions,
                                                              const DecodeOptions& options) const {
  if (client_ != nullptr) return client_->Decode(emissions, format_, options);
  v1::DecodeRequest request;
  OUTFEED_RETURN_IF_ERROR(SetSettings(format_, options, request));
  ToProto(emissions, *request.mutable_emissions());
  v1::DecodeResponse response;
  OUTFEED_RETURN_IF_ERROR(service_.Decode(request, response));
  return Hypotheses(response.hypotheses().begin(), response.hypotheses().end());
}

absl::StatusOr<std::vector<v1::DecodedRow>> DecodeEngine::DecodeBatch(
    const TensorView& batch, const BatchLayout& layout, const DecodeOptions& options) const {
  if (client_ != nullptr) return client_->DecodeBatch(batch, layout, format_, options);
  v1::DecodeBatchRequest request;
  OUTFEED_RETURN_IF_ERROR(SetSettings(format_, options, request));
  OUTFEED_RETURN_IF_ERROR(ToProto(batch, layout, *request.mutable_batch()));
  v1::DecodeBatchResponse response;
  OUTFEED_RETURN_IF_ERROR(service_.DecodeBatch(request, response));
  return std::vector<v1::DecodedRow>(response.rows().begin(), response.rows().end());
}

absl::StatusOr<DecodeEngine::Hypotheses> DecodeEngine::DecodeStream(
    std::span<const TensorView> pieces, const DecodeOptions& options, PartialSink show) const {
  if (client_ != nullptr) {
    OUTFEED_ASSIGN_OR_RETURN(StreamingDecoder stream, client_->DecodeStream(format_, options));
    for (const TensorView& piece : pieces) {
      OUTFEED_ASSIGN_OR_RETURN(const v1::DecodeStreamResponse partial, stream.Feed(piece));
      OUTFEED_RETURN_IF_ERROR(show(partial));
    }
    return stream.Finish();
  }
  ctc::DecodeSession session(service_);
  v1::DecodeStreamRequest request;
  OUTFEED_RETURN_IF_ERROR(SetSettings(format_, options, request));
  OUTFEED_RETURN_IF_ERROR(session.Push(request));
  request.Clear();
  for (const TensorView& piece : pieces) {
    ToProto(piece, *request.mutable_emissions());
    OUTFEED_RETURN_IF_ERROR(session.Push(request));
    OUTFEED_RETURN_IF_ERROR(show(session.Partial()));
  }
  const v1::DecodeStreamResponse response = session.Finish();
  return Hypotheses(response.hypotheses().begin(), response.hypotheses().end());
}

absl::StatusOr<double> DecodeEngine::Score(const TensorView& emissions,
                                           const Transcript& transcript) const {
  if (client_ != nullptr) return client_->Score(emissions, transcript, format_);
  v1::ScoreRequest request;
  OUTFEED_RETURN_IF_ERROR(SetTranscript(emissions, transcript, format_, request));
  v1::ScoreResponse response;
  OUTFEED_RETURN_IF_ERROR(service_.Score(request, response));
  return response.log_prob();
}

absl::StatusOr<v1::Hypothesis> DecodeEngine::Align(const TensorView& emissions,
                                                   const Transcript& transcript) const {
  if (client_ != nullptr) return client_->Align(emissions, transcript, format_);
  v1::AlignRequest request;
  OUTFEED_RETURN_IF_ERROR(SetTranscript(emissions, transcript, format_, request));
  v1::AlignResponse response;
  OUTFEED_RETURN_IF_ERROR(service_.Align(request, response));
  return response.alignment();
}

}  // namespace outfeed::cli
