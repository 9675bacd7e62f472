#ifndef OUTFEED_SERVER_WATCHDOG_RULES_TENSOR_INFO_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_TENSOR_INFO_H_

#include <string_view>

#include "outfeed/v1/batch.pb.h"

namespace outfeed::watchdog {

// A probe's series is named as its tensor's, with this added.
inline constexpr std::string_view kProbeSuffix = "/probe";

enum class Harm {
  // All is finite, or it is an overflow that a loss scaler skipped.
  kNone,
  // -Inf alone in the forward pass: an attention mask, or else the logarithm of zero.
  kDoubtful,
  kCertain,
};

// What a tensor is to the watchdog. TensorRecord says what the fields mean.
struct TensorInfo {
  // Without kProbeSuffix.
  std::string_view name;
  v1::TensorRole role = v1::TENSOR_ROLE_OTHER;
  v1::Phase phase = v1::PHASE_UNSPECIFIED;
  bool probe = false;
  bool of_output = false;
  Harm harm = Harm::kNone;
};

struct NonFinite {
  bool nan_or_pos_inf = false;
  bool neg_inf = false;
  bool step_skipped = false;
};

// Completes what was logged of a tensor, under the name of its series.
TensorInfo InfoOf(TensorInfo logged, NonFinite non_finite);
TensorInfo InfoOf(std::string_view series, const v1::TensorRecord& record);

// "forward pass".
std::string_view PhaseName(v1::Phase phase);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_TENSOR_INFO_H_
