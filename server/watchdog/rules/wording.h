// Numbers and names, as alerts and `why` spell them.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_WORDING_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_WORDING_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "tensor/dtype.h"

namespace outfeed::watchdog {

// "65,536".
std::string Grouped(int64_t number);

// "0.0123", "41", "2,048", "6.1e4", "NaN" or "-Inf".
std::string Brief(double number);

// "1 step", "30 steps".
std::string Counted(double count, std::string_view noun);

// "45 seconds", "16 minutes".
std::string Lasting(absl::Duration duration);

// "float16 ends at 65,504".
std::string EndOfRange(DType dtype);

// A user's name, short and on one line.
std::string Shown(std::string_view name);

// "at step 4,312 on rank 3".
std::string Place(int64_t step, uint32_t rank);

template <typename... Parts>
absl::Status Wrong(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_WORDING_H_
