#include "server/series/shard_scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/log/log.h"
#include "server/store/bytes.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr absl::Duration kRetryDelay = absl::Seconds(5);
// A lease may end with no work stored, and then only a visit removes the marker.
constexpr absl::Duration kDelayAfterLease = absl::Seconds(10);

}  // namespace

ShardScheduler::ShardScheduler(Store& store, std::string name, int threads, Visit visit)
    : store_(store),
      name_(std::move(name)),
      marker_prefix_(absl::StrCat(Key(kPendingTag), name_)),
      visit_(std::move(visit)) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

ShardScheduler::~ShardScheduler() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
  }
  wake_.SignalAll();
  for (std::thread& thread : threads_) thread.join();
}

absl::Status ShardScheduler::Resume() {
  return store_.Scan(kCatalogPartition, std::array{KeyRange::WithPrefix(marker_prefix_)},
                     [&](std::string_view key, std::string_view value) {
                       ByteReader in(value);
                       const ShardId shard = {std::string(in.Sized()),
                                              static_cast<uint32_t>(in.Varint())};
                       absl::MutexLock lock(mutex_);
                       states_[shard].markers.push_back(KeyRange::Only(key));
                       states_[shard].marked = true;
                       Schedule(shard, absl::Now());
                       return true;
                     });
}

absl::StatusOr<ShardScheduler::Lease> ShardScheduler::Hold(const ShardId& shard) {
  Store::Entry marker{std::string(kCatalogPartition)};
  {
    absl::MutexLock lock(mutex_);
    State& state = states_[shard];
    ++state.leases;
    if (state.markers.empty()) {
      // A key of its own, so that the deletion of an earlier marker cannot take this one.
      absl::BitGen random;
      state.markers.push_back(
          KeyRange::Only(absl::StrCat(marker_prefix_, Key('/', absl::Uniform<uint64_t>(random)))));
    }
    if (!state.marked) marker.key = state.markers.back().begin;
  }
  Lease lease(this, [shard](ShardScheduler* scheduler) {
    absl::MutexLock lock(scheduler->mutex_);
    --scheduler->states_[shard].leases;
    scheduler->Schedule(shard, absl::Now() + kDelayAfterLease);
  });
  if (marker.key.empty()) return lease;

  PutSized(shard.run_id, marker.value);
  PutVarint(shard.number, marker.value);
  OUTFEED_RETURN_IF_ERROR(store_.Insert({&marker, 1}));
  absl::MutexLock lock(mutex_);
  states_[shard].marked = true;
  return lease;
}

void ShardScheduler::Wake(const ShardId& shard, absl::Duration delay) {
  absl::MutexLock lock(mutex_);
  Schedule(shard, absl::Now() + delay);
}

void ShardScheduler::Drain(absl::Duration timeout) {
  absl::MutexLock lock(mutex_);
  for (const auto& [shard, state] : states_) Schedule(shard, absl::Now());
  const auto all_done = [this] { return states_.empty(); };
  mutex_.AwaitWithTimeout(absl::Condition(&all_done), timeout);
}

void ShardScheduler::Schedule(const ShardId& shard, absl::Time due) {
  State& state = states_[shard];
  if (due >= state.due) return;
  if (!state.running) {
    queue_.erase({state.due, shard});
    queue_.emplace(due, shard);
    wake_.Signal();
  }
  state.due = due;
}

void ShardScheduler::Work() {
  pthread_setname_np(pthread_self(), name_.substr(0, 15).c_str());
  while (true) {
    ShardId shard;
    {
      absl::MutexLock lock(mutex_);
      while (!closing_) {
        const absl::Time due = queue_.empty() ? absl::InfiniteFuture() : queue_.begin()->first;
        if (due <= absl::Now()) break;
        wake_.WaitWithDeadline(&mutex_, due);
      }
      if (closing_) return;
      shard = queue_.extract(queue_.begin()).value().second;
      states_[shard].running = true;
      states_[shard].due = absl::InfiniteFuture();
    }
    VisitShard(shard);
  }
}

void ShardScheduler::VisitShard(const ShardId& shard) {
  const absl::StatusOr<absl::Duration> again = visit_(shard);
  if (!again.ok()) {
    LogError(absl::StrCat(name_, " ", shard.partition(), " failed: ", again.status().message()));
  }
  std::vector<KeyRange> markers;
  {
    absl::MutexLock lock(mutex_);
    State& state = states_[shard];
    state.running = false;
    const absl::Time due = std::min(std::exchange(state.due, absl::InfiniteFuture()),
                                    absl::Now() + again.value_or(kRetryDelay));
    if (due != absl::InfiniteFuture() || state.leases > 0) return Schedule(shard, due);
    markers = std::move(state.markers);
    states_.erase(shard);
  }
  // A marker that stays costs only a needless visit after the next start.
  for (const KeyRange& marker : markers)
    store_.Delete(kCatalogPartition, {&marker, 1}).IgnoreError();
}

}  // namespace outfeed
