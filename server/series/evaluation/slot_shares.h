#ifndef OUTFEED_SERVER_SERIES_EVALUATION_SLOT_SHARES_H_
#define OUTFEED_SERVER_SERIES_EVALUATION_SLOT_SHARES_H_

#include <bitset>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/store/layout.h"

namespace outfeed {

// Keeps the servers of one shard's writers from all decoding the same emissions. Each decodes those
// of the slots that sent to it, and another slot's once that one's queue has stood still. Decoding
// twice is harmless, so it need not be exact. Any thread may call it.
class SlotShares {
 public:
  static constexpr absl::Duration kPatience = absl::Seconds(10);

  // The batch and item at the head of a slot's queue.
  using Head = std::pair<uint64_t, uint32_t>;

  void NoteTaken(const ShardId& shard, uint8_t slot) {
    absl::MutexLock lock(mutex_);
    shares_[shard].ours.set(slot);
  }

  // All of a shard is ours if nothing was taken there: its work was left by a server that has gone.
  bool IsOurs(const ShardId& shard, uint8_t slot, Head head, absl::Time now) {
    absl::MutexLock lock(mutex_);
    const auto found = shares_.find(shard);
    if (found == shares_.end()) return true;
    Share& share = found->second;
    auto& [seen, since] = share.heads.try_emplace(slot, head, now).first->second;
    if (std::exchange(seen, head) != head) since = now;
    if (now - since >= kPatience) share.ours.set(slot);
    return share.ours[slot];
  }

  // For a shard in which nothing waits.
  void Forget(const ShardId& shard) {
    absl::MutexLock lock(mutex_);
    shares_.erase(shard);
  }

 private:
  struct Share {
    std::bitset<kSlotsPerShard> ours;
    // By slot, with when it was first seen there.
    std::map<uint8_t, std::pair<Head, absl::Time>> heads;
  };

  absl::Mutex mutex_;
  std::map<ShardId, Share> shares_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_EVALUATION_SLOT_SHARES_H_
