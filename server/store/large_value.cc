#include "server/store/large_value.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "server/store/bytes.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr std::string_view kMoreFollows = "+";
constexpr std::string_view kLastPart = ".";
constexpr size_t kSuffixBytes = 1 + sizeof(uint16_t);

std::string PartKey(std::string_view key, uint16_t part) {
  return absl::StrCat(key, Key('#', part));
}

}  // namespace

void AppendLargeValue(std::string_view partition, std::string_view key, std::string_view value,
                      std::vector<Store::Entry>& entries) {
  uint16_t part = 0;
  do {
    const std::string_view bytes = value.substr(0, Store::kMaxValueBytes - 1);
    value.remove_prefix(bytes.size());
    entries.push_back({std::string(partition), PartKey(key, part++),
                       absl::StrCat(value.empty() ? kLastPart : kMoreFollows, bytes)});
  } while (!value.empty());
}

absl::StatusOr<std::optional<std::string>> GetLargeValue(Store& store, std::string_view partition,
                                                         std::string_view key) {
  std::string value;
  for (uint16_t part = 0;; ++part) {
    OUTFEED_ASSIGN_OR_RETURN(const auto bytes, store.Get(partition, PartKey(key, part)));
    if (!bytes.has_value()) return std::nullopt;
    if (bytes->empty()) return Damaged("a part of a value");
    value.append(*bytes, 1);
    if (bytes->starts_with(kLastPart)) return value;
  }
}

absl::Status ScanLargeValues(
    Store& store, std::string_view partition, std::span<const KeyRange> ranges,
    absl::FunctionRef<bool(std::string_view key, std::string_view value)> visit) {
  std::string expected_key;
  std::string earlier_parts;
  bool damaged = false;
  OUTFEED_RETURN_IF_ERROR(
      store.Scan(partition, ranges, [&](std::string_view part_key, std::string_view bytes) {
        damaged = part_key.size() < kSuffixBytes || bytes.empty();
        if (damaged) return false;
        const std::string_view key = part_key.substr(0, part_key.size() - kSuffixBytes);
        const auto part = ByteReader(part_key.substr(key.size() + 1)).BigEndian<uint16_t>();
        const bool last = bytes.starts_with(kLastPart);
        if (part == 0 && last) return visit(key, bytes.substr(1));
        if (part == 0) {
          earlier_parts.clear();
        } else if (part_key != expected_key) {
          return true;
        }
        earlier_parts += bytes.substr(1);
        expected_key = PartKey(key, part + 1);
        return !last || visit(key, earlier_parts);
      }));
  return damaged ? Damaged("a part of a value") : absl::OkStatus();
}

}  // namespace outfeed
