// The arguments of the decoding methods as messages. Their values are the decoder's to check; these
// fail only for what no message can carry, such as text that is not UTF-8.

#ifndef OUTFEED_CLIENT_CPP_DECODING_REQUESTS_H_
#define OUTFEED_CLIENT_CPP_DECODING_REQUESTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/decoding/options.h"
#include "outfeed/v1/ctc.pb.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"
#include "tensor/tensor_view.h"

namespace outfeed {

absl::Status ToProto(const EmissionFormat& format, v1::EmissionFormat& message);
absl::Status ToProto(const DecodeOptions& options, v1::DecodeOptions& message);
absl::Status ToProto(const Transcript& transcript, v1::Transcript& message);

// Fills the `format` and the `options` of any request that has both.
template <typename Request>
absl::Status SetSettings(const EmissionFormat& format, const DecodeOptions& options,
                         Request& request) {
  OUTFEED_RETURN_IF_ERROR(ToProto(format, *request.mutable_format()));
  return ToProto(options, *request.mutable_options());
}

// Fills a ScoreRequest or an AlignRequest.
template <typename Request>
absl::Status SetTranscript(const TensorView& emissions, const Transcript& transcript,
                           const EmissionFormat& format, Request& request) {
  ToProto(emissions, *request.mutable_emissions());
  OUTFEED_RETURN_IF_ERROR(ToProto(format, *request.mutable_format()));
  return ToProto(transcript, *request.mutable_transcript());
}

// Rows [begin, end) of `batch`, or all of them. Fails unless `layout` fits the batch.
absl::Status ToProto(const TensorView& batch, const BatchLayout& layout,
                     v1::EmissionBatch& message);
absl::Status ToProto(const TensorView& batch, const BatchLayout& layout, RowRange rows,
                     v1::EmissionBatch& message);

// Fails unless `batch` has three dimensions, and `layout` a length for each row or none.
absl::StatusOr<int64_t> CountRows(const TensorView& batch, const BatchLayout& layout);

// Frames [begin, end) of `emissions`, which must be [frames, classes] and have them.
TensorView FramesOf(const TensorView& emissions, int64_t begin, int64_t end);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_DECODING_REQUESTS_H_
