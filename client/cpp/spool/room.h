// The room that all spools in one root share. See docs/spool.md.

#ifndef OUTFEED_CLIENT_CPP_SPOOL_ROOM_H_
#define OUTFEED_CLIENT_CPP_SPOOL_ROOM_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/base/process.h"

namespace outfeed {

// One writer's claims on that room. For one thread at a time.
class SharedRoom {
 public:
  // What a folder takes beside its segments.
  static constexpr int64_t kFolderBytes = 16 << 10;

  SharedRoom(std::filesystem::path root, size_t limit_bytes);

  // For a write of `bytes`, after which the writer's segments have `held`; with `held` 0, for
  // making its folder. Keep the result until then, or another writer's count could miss the bytes.
  absl::StatusOr<std::unique_ptr<FileLock>> Take(size_t bytes, size_t held);

  // Whether half was in use when this writer last asked.
  bool is_crowded() const { return is_crowded_; }

 private:
  absl::Status Claim(int64_t bytes, int64_t held);

  const std::filesystem::path root_;
  const int64_t limit_bytes_;
  size_t spare_bytes_ = 0;
  // What the quota would leave without the spools.
  int64_t quota_room_ = INT64_MAX;
  std::chrono::steady_clock::time_point quota_due_;
  bool had_lock_ = true;
  bool is_crowded_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SPOOL_ROOM_H_
