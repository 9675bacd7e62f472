#include "server/store/store.h"

#include <utility>

#include "status/macros.h"

namespace outfeed {

KeyRange KeyRange::Only(std::string_view key) {
  return {std::string(key), std::string(key) + '\0'};
}

KeyRange KeyRange::WithPrefix(std::string_view prefix) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return {std::string(prefix), std::move(end)};
}

absl::StatusOr<std::vector<std::optional<std::string>>> Store::GetEach(
    std::span<const std::string> partitions, std::string_view key) {
  std::vector<std::optional<std::string>> values;
  values.reserve(partitions.size());
  for (const std::string& partition : partitions) {
    OUTFEED_ASSIGN_OR_RETURN(auto value, Get(partition, key));
    values.push_back(std::move(value));
  }
  return values;
}

absl::StatusOr<uint64_t> Store::Size(std::string_view partition, std::span<const KeyRange> ranges) {
  uint64_t bytes = 0;
  OUTFEED_RETURN_IF_ERROR(
      Scan(partition, ranges, [&](std::string_view key, std::string_view value) {
        bytes += key.size() + value.size();
        return true;
      }));
  return bytes;
}

}  // namespace outfeed
