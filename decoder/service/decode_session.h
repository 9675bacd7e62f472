#ifndef OUTFEED_DECODER_SERVICE_DECODE_SESSION_H_
#define OUTFEED_DECODER_SERVICE_DECODE_SESSION_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "decoder/emissions.h"
#include "decoder/search.h"
#include "decoder/service/decode_plan.h"
#include "decoder/service/decode_service.h"
#include "decoder/service/work_context.h"
#include "outfeed/v1/decode.pb.h"

namespace outfeed::ctc {

// One DecodeStream call. One thread at a time may use it, and none after an error.
class DecodeSession {
 public:
  explicit DecodeSession(DecodeService service) : service_(std::move(service)) {}

  // Decodes the frames of the stream's next request.
  absl::Status Push(const v1::DecodeStreamRequest& request, const WorkContext& context = {});

  v1::DecodeStreamResponse Partial() const;
  v1::DecodeStreamResponse Finish() const;

 private:
  absl::Status Open(const v1::DecodeStreamRequest& request);
  absl::Status Prepare(int64_t classes);

  const DecodeService service_;
  // From the first request.
  std::optional<EmissionKind> kind_;
  v1::EmissionFormat format_;
  v1::DecodeOptions options_;
  // From the first emissions, which tell the number of classes.
  std::optional<DecodePlan> plan_;
  std::unique_ptr<Search> search_;
  int64_t frames_ = 0;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_DECODE_SESSION_H_
