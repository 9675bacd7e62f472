#ifndef OUTFEED_CLIENT_CPP_DECODING_STREAM_H_
#define OUTFEED_CLIENT_CPP_DECODING_STREAM_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/transport/connection.h"
#include "outfeed/v1/decode.pb.h"
#include "tensor/tensor_view.h"

namespace outfeed {

// Decodes frames as they arrive; Client::DecodeStream makes one. For one thread at a time. An error
// from the server ends the stream, and destroying it before Finish cancels it.
//
//   absl::StatusOr<StreamingDecoder> stream = client.DecodeStream({.model = "english"});
//   if (!stream.ok()) return stream.status();
//   for (const TensorView& frames : chunks) {
//     if (const auto partial = stream->Feed(frames); partial.ok()) Show(partial->stable_text());
//   }
//   return stream->Finish();
class StreamingDecoder {
 public:
  StreamingDecoder(StreamingDecoder&&) noexcept;
  StreamingDecoder& operator=(StreamingDecoder&&) noexcept;
  ~StreamingDecoder();

  // Adds any number of frames, as [frames, classes], and waits for the best hypothesis so far.
  absl::StatusOr<v1::DecodeStreamResponse> Feed(const TensorView& emissions);

  // Ends the stream, and returns just what Client::Decode would for all its frames.
  absl::StatusOr<std::vector<v1::Hypothesis>> Finish();

 private:
  friend class Client;
  class Call;

  explicit StreamingDecoder(std::unique_ptr<Call> call);
  static absl::StatusOr<StreamingDecoder> Start(Connection connection,
                                                const v1::DecodeStreamRequest& settings,
                                                absl::Duration timeout);

  std::unique_ptr<Call> call_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_DECODING_STREAM_H_
