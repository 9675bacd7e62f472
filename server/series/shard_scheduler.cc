#include "server/series/shard_scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/base/log.h"
#include "server/store/bytes.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr absl::Duration kRetryDelay = absl::Seconds(5);
// A lease may end with no work stored, and then only a visit removes the marker.
constexpr absl::Duration kDelayAfterLease = absl::Seconds(10);

// So that the survivors share a dead server's work.
constexpr size_t kMaxTakenAtOnce = 256;

ShardId ShardOf(const Store::Entry& marker) {
  ByteReader in(marker.value);
  return {std::string(in.Sized()), static_cast<uint32_t>(in.Varint())};
}

Store::Entry MarkerOf(const ShardId& shard, const std::string& key) {
  Store::Entry marker{std::string(kCatalogPartition), key};
  PutSized(shard.run_id, marker.value);
  PutVarint(shard.number, marker.value);
  return marker;
}

}  // namespace

ShardScheduler::ShardScheduler(Store& store, std::string name, int threads, Visit visit)
    : store_(store), name_(std::move(name)), visit_(std::move(visit)), claim_(store, name_) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

ShardScheduler::~ShardScheduler() {
  takeover_.Stop();
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
  }
  wake_.SignalAll();
  for (std::thread& thread : threads_) thread.join();
}

absl::Status ShardScheduler::Resume() {
  if (store_.shared()) {
    takeover_.Start("takeover", Clock(), absl::ZeroDuration(), [this] {
      TakeOver().IgnoreError();  // The store logs its own trouble, and the next round tries again.
      takeover_.set_interval(WorkClaim::kRound);
    });
    return absl::OkStatus();
  }
  // They are kept as they are, so that a server can start on a full disk.
  OUTFEED_ASSIGN_OR_RETURN(const auto left, claim_.FindUnclaimed(SIZE_MAX));
  absl::MutexLock lock(mutex_);
  for (const Store::Entry& marker : left) {
    State& state = states_[ShardOf(marker)];
    state.markers.push_back(KeyRange::Only(marker.key));
    state.marked = true;
    Schedule(ShardOf(marker), absl::Now());
  }
  return absl::OkStatus();
}

absl::Status ShardScheduler::TakeOver() {
  OUTFEED_RETURN_IF_ERROR(claim_.Renew());
  OUTFEED_ASSIGN_OR_RETURN(const std::string prefix, claim_.MarkerPrefix());
  // If this server was taken for gone, its own markers went to others.
  std::vector<ShardId> shards;
  {
    absl::MutexLock lock(mutex_);
    for (const auto& [shard, state] : states_) {
      if (state.markers.empty()) continue;
      if (!state.marked || !state.markers.back().begin.starts_with(prefix)) shards.push_back(shard);
    }
  }
  OUTFEED_ASSIGN_OR_RETURN(const auto unclaimed, claim_.FindUnclaimed(kMaxTakenAtOnce));
  std::vector<KeyRange> replaced;
  for (const Store::Entry& marker : unclaimed) {
    shards.push_back(ShardOf(marker));
    replaced.push_back(KeyRange::Only(marker.key));
  }
  OUTFEED_ASSIGN_OR_RETURN(const auto leases, HoldAll(shards));
  for (const ShardId& shard : shards) Wake(shard, absl::ZeroDuration());
  return store_.Delete(kCatalogPartition, replaced);
}

absl::StatusOr<ShardScheduler::Lease> ShardScheduler::Hold(const ShardId& shard) {
  OUTFEED_ASSIGN_OR_RETURN(std::vector<Lease> leases, HoldAll({&shard, 1}));
  return std::move(leases.front());
}

absl::StatusOr<std::vector<ShardScheduler::Lease>> ShardScheduler::HoldAll(
    std::span<const ShardId> shards) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string prefix, claim_.MarkerPrefix());
  std::vector<Lease> leases;
  std::vector<Store::Entry> missing;
  for (const ShardId& shard : shards) {
    absl::MutexLock lock(mutex_);
    State& state = states_[shard];
    ++state.leases;
    leases.emplace_back(this, [shard](ShardScheduler* scheduler) {
      absl::MutexLock lock(scheduler->mutex_);
      --scheduler->states_[shard].leases;
      scheduler->Schedule(shard, absl::Now() + kDelayAfterLease);
    });
    if (state.markers.empty() ||
        (store_.shared() && !state.markers.back().begin.starts_with(prefix))) {
      // A key of its own, so that the deletion of an earlier marker cannot take this one.
      absl::BitGen random;
      state.markers.push_back(
          KeyRange::Only(absl::StrCat(prefix, Key('/', absl::Uniform<uint64_t>(random)))));
      state.marked = false;
    }
    if (!state.marked) missing.push_back(MarkerOf(shard, state.markers.back().begin));
  }
  if (missing.empty()) return leases;

  OUTFEED_RETURN_IF_ERROR(store_.Insert(missing));
  absl::MutexLock lock(mutex_);
  for (const Store::Entry& marker : missing) {
    State& state = states_[ShardOf(marker)];
    state.marked |= state.markers.back().begin == marker.key;
  }
  return leases;
}

void ShardScheduler::Wake(const ShardId& shard, absl::Duration delay) {
  absl::MutexLock lock(mutex_);
  Schedule(shard, absl::Now() + delay);
}

void ShardScheduler::Drain(absl::Duration timeout) {
  absl::MutexLock lock(mutex_);
  for (const auto& [shard, state] : states_) Schedule(shard, absl::Now());
  const auto all_done = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return states_.empty(); };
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
  bool is_news = false;
  {
    absl::MutexLock lock(mutex_);
    is_news = std::exchange(states_[shard].last_outcome, again.status()) != again.status();
  }
  // A store that is down says so once, and not for each shard.
  if (!again.ok() && is_news && store_.Health().ok()) {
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
  // A marker that stays costs only a needless visit once this server has gone.
  for (const KeyRange& marker : markers)
    store_.Delete(kCatalogPartition, {&marker, 1}).IgnoreError();
}

}  // namespace outfeed
