// Values of any size, on a Store whose values are limited.
//
// Part i is stored under the value's key followed by i, and begins with a byte that says whether
// another part follows. A value exists only once all its parts do.

#ifndef OUTFEED_SERVER_STORE_LARGE_VALUE_H_
#define OUTFEED_SERVER_STORE_LARGE_VALUE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/store/store.h"

namespace outfeed {

// Adds the entries that hold `value` to those that the caller will insert.
void AppendLargeValue(std::string_view partition, std::string_view key, std::string_view value,
                      std::vector<Store::Entry>& entries);

absl::StatusOr<std::optional<std::string>> GetLargeValue(Store& store, std::string_view partition,
                                                         std::string_view key);

// As Store::Scan. Values that lack a part are passed over.
absl::Status ScanLargeValues(
    Store& store, std::string_view partition, std::span<const KeyRange> ranges,
    absl::FunctionRef<bool(std::string_view key, std::string_view value)> visit);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_LARGE_VALUE_H_
