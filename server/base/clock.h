#ifndef OUTFEED_SERVER_BASE_CLOCK_H_
#define OUTFEED_SERVER_BASE_CLOCK_H_

#include <functional>

#include "absl/time/time.h"

namespace outfeed {

// absl::Now, or a test's own. Any thread may call it.
using Clock = std::function<absl::Time()>;

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_CLOCK_H_
