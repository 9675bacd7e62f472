#ifndef OUTFEED_CLIENT_CPP_LOGGING_OFFENDERS_H_
#define OUTFEED_CLIENT_CPP_LOGGING_OFFENDERS_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "tensor/summary.h"

namespace outfeed {

// The server keeps none that is larger.
inline constexpr size_t kLargestOffenderBytes = 64 << 20;

// Tells which tensors may be where a fault begins, and so are worth sending whole: those that have
// just turned non-finite. A mask, which holds -Inf at every step, is one only at first. Any thread
// may call it.
class Offenders {
 public:
  bool IsNew(std::string_view name, const TensorSummary& summary) {
    const Harm harm = summary.nan_count + summary.pos_inf_count > 0 ? Harm::kCertain
                      : summary.neg_inf_count > 0                   ? Harm::kDoubtful
                                                                    : Harm::kNone;
    const absl::MutexLock lock(mutex_);
    if (harm != Harm::kNone) return std::exchange(last_[name], harm) < harm;
    last_.erase(name);
    return false;
  }

 private:
  enum class Harm { kNone, kDoubtful, kCertain };

  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Harm> last_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_OFFENDERS_H_
