// The decoding methods of Client.

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/cpp/decoding/requests.h"
#include "client/cpp/reading/calls.h"
#include "client/cpp/reading/client.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// The server takes messages of 64 MiB. The rest is for the vocabulary and the options.
constexpr size_t kMaxEmissionBytes = 56 << 20;

template <typename Request>
absl::StatusOr<Request> TranscriptRequest(const TensorView& emissions, const Transcript& transcript,
                                          const EmissionFormat& format) {
  if (emissions.bytes().size() > kMaxEmissionBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the emissions take %.1f MiB, and scoring and alignment take at most %d MiB; split the "
        "input, or use float16",
        emissions.bytes().size() / 0x1p20, kMaxEmissionBytes >> 20));
  }
  Request request;
  OUTFEED_RETURN_IF_ERROR(SetTranscript(emissions, transcript, format, request));
  return request;
}

// For a batch of one row that is too large for a message.
absl::StatusOr<v1::DecodedRow> DecodeLongRow(const Client& client, const v1::EmissionBatch& batch,
                                             const EmissionFormat& format,
                                             const DecodeOptions& options) {
  v1::DecodedRow row;
  OUTFEED_ASSIGN_OR_RETURN(const RowMask mask, FromProto(batch.mask()));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<RowRange> real, mask.RealRows(1));
  row.set_padding(real.empty());
  if (row.padding()) return row;
  OUTFEED_ASSIGN_OR_RETURN(const TensorView view, ViewOf(batch.emissions()));
  const int64_t frames = view.shape()[batch.time_major() ? 0 : 1];
  const int64_t length = batch.lengths().empty() ? frames : batch.lengths(0);
  if (length < 0 || length > frames) {
    row.set_error(absl::StrFormat(
        "the row's length is %d, but must be from 0 to the batch's %d frames", length, frames));
    return row;
  }
  OUTFEED_ASSIGN_OR_RETURN(
      const TensorView emissions,
      TensorView::Create(view.dtype(), {{frames, view.shape()[2]}}, view.bytes()));
  const auto hypotheses = client.Decode(FramesOf(emissions, 0, length), format, options);
  if (absl::IsInvalidArgument(hypotheses.status())) {
    row.set_error(hypotheses.status().message());
    return row;
  }
  OUTFEED_RETURN_IF_ERROR(hypotheses.status());
  row.mutable_hypotheses()->Assign(hypotheses->begin(), hypotheses->end());
  return row;
}

}  // namespace

absl::StatusOr<std::vector<v1::Hypothesis>> Client::Decode(const TensorView& emissions,
                                                           const EmissionFormat& format,
                                                           const DecodeOptions& options) const {
  if (emissions.bytes().size() > kMaxEmissionBytes) {
    OUTFEED_ASSIGN_OR_RETURN(StreamingDecoder stream, DecodeStream(format, options));
    OUTFEED_RETURN_IF_ERROR(stream.Feed(emissions).status());
    return stream.Finish();
  }
  v1::DecodeRequest request;
  OUTFEED_RETURN_IF_ERROR(SetSettings(format, options, request));
  ToProto(emissions, *request.mutable_emissions());
  return AskForList(*this, "DecodeService/Decode", request,
                    &v1::DecodeResponse::mutable_hypotheses);
}

absl::StatusOr<std::vector<v1::DecodedRow>> Client::DecodeBatch(
    const TensorView& batch, const BatchLayout& layout, const EmissionFormat& format,
    const DecodeOptions& options) const {
  OUTFEED_ASSIGN_OR_RETURN(const int64_t count, CountRows(batch, layout));
  v1::DecodeBatchRequest request;
  OUTFEED_RETURN_IF_ERROR(SetSettings(format, options, request));
  const size_t size = batch.bytes().size();
  const int64_t step = size <= kMaxEmissionBytes ? count : kMaxEmissionBytes / (size / count);
  std::vector<v1::DecodedRow> rows;
  // If no row fits a message, one request of no rows still checks the settings.
  int64_t done = 0;
  do {
    const RowRange part{done, std::min(done + step, count)};
    OUTFEED_RETURN_IF_ERROR(ToProto(batch, layout, part, *request.mutable_batch()));
    OUTFEED_ASSIGN_OR_RETURN(
        auto response, Ask<v1::DecodeBatchResponse>(*this, "DecodeService/DecodeBatch", request));
    std::ranges::move(*response.mutable_rows(), std::back_inserter(rows));
    done = part.end;
  } while (step > 0 && done < count);
  for (; done < count; ++done) {
    OUTFEED_RETURN_IF_ERROR(ToProto(batch, layout, {done, done + 1}, *request.mutable_batch()));
    OUTFEED_ASSIGN_OR_RETURN(rows.emplace_back(),
                             DecodeLongRow(*this, request.batch(), format, options));
  }
  return rows;
}

absl::StatusOr<StreamingDecoder> Client::DecodeStream(const EmissionFormat& format,
                                                      const DecodeOptions& options) const {
  v1::DecodeStreamRequest settings;
  OUTFEED_RETURN_IF_ERROR(SetSettings(format, options, settings));
  return StreamingDecoder::Start(connection_, settings, timeout_);
}

absl::StatusOr<double> Client::Score(const TensorView& emissions, const Transcript& transcript,
                                     const EmissionFormat& format) const {
  OUTFEED_ASSIGN_OR_RETURN(const auto request,
                           TranscriptRequest<v1::ScoreRequest>(emissions, transcript, format));
  v1::ScoreResponse response;
  OUTFEED_RETURN_IF_ERROR(Call("/outfeed.v1.DecodeService/Score", request, response));
  return response.log_prob();
}

absl::StatusOr<v1::Hypothesis> Client::Align(const TensorView& emissions,
                                             const Transcript& transcript,
                                             const EmissionFormat& format) const {
  OUTFEED_ASSIGN_OR_RETURN(const auto request,
                           TranscriptRequest<v1::AlignRequest>(emissions, transcript, format));
  v1::AlignResponse response;
  OUTFEED_RETURN_IF_ERROR(Call("/outfeed.v1.DecodeService/Align", request, response));
  return std::move(*response.mutable_alignment());
}

absl::StatusOr<v1::ListModelsResponse> Client::Models() const {
  return Ask<v1::ListModelsResponse>(*this, "DecodeService/ListModels", v1::ListModelsRequest());
}

}  // namespace outfeed
