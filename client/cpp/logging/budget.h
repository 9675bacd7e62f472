#ifndef OUTFEED_CLIENT_CPP_LOGGING_BUDGET_H_
#define OUTFEED_CLIENT_CPP_LOGGING_BUDGET_H_

#include <atomic>
#include <cstddef>

namespace outfeed {

// The bytes that wait for the server, against their limits. Each count is kept by the stage that
// holds the bytes, and any thread may read it.
struct Budget {
  size_t MemoryBytes() const { return open_bytes + queued_bytes + unspooled_bytes + cached_bytes; }
  // Includes all that will have to be spooled unless the server takes it first.
  size_t SpoolBytes() const { return open_bytes + queued_bytes + unspooled_bytes + spooled_bytes; }

  bool FitsMemory(size_t bytes) const { return MemoryBytes() + bytes <= max_memory_bytes; }
  bool FitsSpool(size_t bytes) const { return SpoolBytes() + bytes <= max_spool_bytes; }
  bool SpoolIsTighter() const {
    return static_cast<double>(max_spool_bytes) - static_cast<double>(SpoolBytes()) <
           static_cast<double>(max_memory_bytes) - static_cast<double>(MemoryBytes());
  }

  // Whether the server or the spool will make room for so much, given time.
  bool WillFit(size_t bytes) const {
    if (!has_threads || bytes > max_memory_bytes || bytes > max_spool_bytes) return false;
    return !server_is_away ||
           (!spool_is_broken && FitsSpool(bytes) && cached_bytes + bytes <= max_memory_bytes);
  }

  // Raw tensors leave half of each limit to summaries and scalars.
  bool HasRoomForRawTensor(size_t bytes) const {
    return MemoryBytes() + bytes <= max_memory_bytes / 2 &&
           SpoolBytes() + bytes <= max_spool_bytes / 2 &&
           !(spool_is_crowded && (spooled_bytes > 0 || spool_is_broken));
  }

  const size_t max_memory_bytes;
  const size_t max_spool_bytes;
  // Whether the bytes move on by themselves.
  const bool has_threads = false;
  std::atomic<bool> server_is_away = false;
  std::atomic<bool> spool_is_broken = false;
  // Half of the room that it shares with other writers is in use.
  std::atomic<bool> spool_is_crowded = false;
  // The batch that is being filled.
  std::atomic<size_t> open_bytes = 0;
  // Batches that are closed but not yet serialised.
  std::atomic<size_t> queued_bytes = 0;
  // Serialised batches that are only in memory.
  std::atomic<size_t> unspooled_bytes = 0;
  // Copies in memory of spooled batches.
  std::atomic<size_t> cached_bytes = 0;
  std::atomic<size_t> spooled_bytes = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_BUDGET_H_
