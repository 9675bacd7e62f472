#include "server/testing/memory_store.h"

#include "status/macros.h"

namespace outfeed {
namespace {

MemoryStore::Contents::key_type At(std::string_view partition, std::string_view key) {
  return {std::string(partition), std::string(key)};
}

}  // namespace

absl::Status MemoryStore::Insert(std::span<const Entry> entries) {
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (entry->value.size() > kMaxValueBytes) return absl::InvalidArgumentError("past the limit");
    OUTFEED_RETURN_IF_ERROR(Step());
    absl::MutexLock lock(mutex_);
    contents_.try_emplace(At(entry->partition, entry->key), entry->value);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::string>> MemoryStore::Get(std::string_view partition,
                                                            std::string_view key) {
  OUTFEED_RETURN_IF_ERROR(Step());
  absl::MutexLock lock(mutex_);
  const auto it = contents_.find(At(partition, key));
  if (it == contents_.end()) return std::nullopt;
  return it->second;
}

absl::Status MemoryStore::Scan(std::string_view partition, std::span<const KeyRange> ranges,
                               absl::FunctionRef<bool(std::string_view, std::string_view)> visit) {
  for (const KeyRange& range : ranges) {
    for (std::string key = range.begin;; key += '\0') {
      OUTFEED_RETURN_IF_ERROR(Step());
      std::string value;
      {
        absl::MutexLock lock(mutex_);
        const auto it = contents_.lower_bound(At(partition, key));
        if (it == contents_.end() || it->first >= At(partition, range.end)) break;
        key = it->first.second;
        value = it->second;
      }
      if (!visit(key, value)) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

absl::Status MemoryStore::Delete(std::string_view partition, std::span<const KeyRange> ranges) {
  return Scan(partition, ranges, [&](std::string_view key, std::string_view) {
    absl::MutexLock lock(mutex_);
    contents_.erase(At(partition, key));
    return true;
  });
}

absl::StatusOr<bool> MemoryStore::CompareAndSet(std::string_view partition, std::string_view key,
                                                const std::optional<std::string>& expected,
                                                std::string_view value) {
  if (value.size() > kMaxValueBytes) return absl::InvalidArgumentError("past the limit");
  OUTFEED_RETURN_IF_ERROR(Step());
  {
    absl::MutexLock lock(mutex_);
    const auto it = contents_.find(At(partition, key));
    if (it == contents_.end() ? expected.has_value() : expected != it->second) return false;
    contents_[At(partition, key)] = value;
  }
  // A failure here is a write that took effect although its caller was told otherwise.
  OUTFEED_RETURN_IF_ERROR(Step());
  return true;
}

MemoryStore::Contents MemoryStore::contents() {
  absl::MutexLock lock(mutex_);
  return contents_;
}

}  // namespace outfeed
