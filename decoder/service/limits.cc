#include "decoder/service/limits.h"

#include "absl/strings/str_format.h"

namespace outfeed::ctc {

absl::Status Limit::Check(double amount) const {
  if (amount <= static_cast<double>(most)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is %.0f, but the limit is %d; %s", what, amount, most, way_out));
}

}  // namespace outfeed::ctc
