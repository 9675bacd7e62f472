// Decodes a batch and counts its errors against the references.

#ifndef OUTFEED_DECODER_SERVICE_EVALUATION_H_
#define OUTFEED_DECODER_SERVICE_EVALUATION_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "decoder/service/decode_service.h"
#include "decoder/service/work_context.h"
#include "decoder/text/edit_distance.h"
#include "outfeed/v1/ctc.pb.h"

namespace outfeed::ctc {

struct EvaluatedRow {
  // Its place in the batch, padding included.
  int64_t row = 0;
  // Without a vocabulary, these are label numbers with spaces between.
  std::string hypothesis;
  std::string reference;
  ErrorCount characters;
  ErrorCount words;
  // Why the row could not be decoded (a NaN, say). Its hypothesis then counts as empty.
  absl::Status failure;
};

// Makes every check of Evaluate but those on the emissions' values, which it does not read.
absl::Status CheckEvaluation(const DecodeService& service, const v1::CtcEvaluation& evaluation);

// One result for each real row, in order. Fails only as CheckEvaluation does, or if cancelled.
absl::StatusOr<std::vector<EvaluatedRow>> Evaluate(const DecodeService& service,
                                                   const v1::CtcEvaluation& evaluation,
                                                   const WorkContext& context = {});

void ToProto(const Edit& edit, v1::Edit& message);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_EVALUATION_H_
