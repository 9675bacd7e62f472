// The tensors whose elements are kept. Any thread of any server may call these, and they block.
// Retention may delete any of them at any time.

#ifndef OUTFEED_SERVER_WATCHDOG_WHY_RAW_TENSORS_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_RAW_TENSORS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/runs/run_view.h"
#include "server/store/store.h"
#include "server/watchdog/rules/records.pb.h"

namespace outfeed::watchdog {

inline constexpr size_t kMaxRecentTensors = 256;
inline constexpr size_t kMaxOffenderBytes = 64 << 20;

struct Elements {
  storage::KeptTensor kept;
  std::string bytes;
};

// The same for a record that is sent twice.
std::string OffenderId(Slot slot, uint64_t batch, uint32_t index);
// These sort by time.
std::string RecentId(int64_t time_us, Slot slot, uint64_t batch, uint32_t index);

// Keeps the earliest 8 of each attempt, the latest attempt first, up to 32 and 128 MiB.
absl::Status KeepOffenders(Store& store, std::string_view run_id,
                           const std::vector<Elements>& offenders);

// Adds these, and deletes the oldest past kMaxRecentTensors and `max_bytes`.
absl::Status KeepRecent(Store& store, std::string_view run_id, std::deque<Elements> recent,
                        size_t max_bytes);

absl::Status EraseRawTensors(Store& store, std::string_view run_id,
                             const std::set<std::string>& attempt_ids);

// In the order of ListRawTensors.
absl::StatusOr<std::vector<v1::RawTensor>> ListRawTensors(Store& store, std::string_view run_id);

absl::Status ReadRawTensor(Store& store, std::string_view run_id,
                           const v1::GetRawTensorRequest& request,
                           v1::GetRawTensorResponse& response);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_RAW_TENSORS_H_
