#ifndef OUTFEED_SERVER_SERIES_SHARD_SCHEDULER_H_
#define OUTFEED_SERVER_SERIES_SHARD_SCHEDULER_H_

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/base/periodic_task.h"
#include "server/series/work_claim.h"
#include "server/store/layout.h"
#include "server/store/store.h"

namespace outfeed {

// Runs one kind of background work on shards, never twice at once on the same shard. While a shard
// may have work, a marker in the catalogue says so; after a crash the markers tell where to resume
// without a look at every run. In a shared store it also takes over the markers of servers that
// have gone. Those may only seem gone, and a shard's writers may be on several servers, so work
// must be safe to do on two at once. Any thread may call it.
class ShardScheduler {
 public:
  // Does some work, and returns how soon to come again: absl::InfiniteDuration() if all is done.
  // After an error it is tried again a few seconds later.
  using Visit = std::function<absl::StatusOr<absl::Duration>(const ShardId&)>;

  // Keeps a shard's marker. Take one before storing work there. It must not outlive the scheduler.
  using Lease = std::shared_ptr<void>;

  // `name` ("sealing") tells this work's markers and log lines from others'.
  ShardScheduler(Store& store, std::string name, int threads, Visit visit);
  // Waits for the visits under way. The markers of all other work stay.
  ~ShardScheduler();

  // Takes on the work that earlier servers left. In a shared store, it goes on to call TakeOver
  // every few seconds.
  absl::Status Resume();

  // Renews this server's claim to its markers, and takes some of those whose claim has lapsed.
  absl::Status TakeOver();

  // Blocks until the marker is durable.
  absl::StatusOr<Lease> Hold(const ShardId& shard);

  // Has the shard visited within `delay`.
  void Wake(const ShardId& shard, absl::Duration delay);

  // Visits every shard now, and waits until all are done or `timeout` has passed.
  void Drain(absl::Duration timeout);

 private:
  struct State {
    std::vector<KeyRange> markers;
    // Whether the last of them is durable.
    bool marked = false;
    int leases = 0;
    bool running = false;
    absl::Time due = absl::InfiniteFuture();
    absl::Status last_outcome;
  };

  absl::StatusOr<std::vector<Lease>> HoldAll(std::span<const ShardId> shards);
  void Schedule(const ShardId& shard, absl::Time due) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();
  void VisitShard(const ShardId& shard);

  Store& store_;
  const std::string name_;
  const Visit visit_;
  WorkClaim claim_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  absl::flat_hash_map<ShardId, State> states_ ABSL_GUARDED_BY(mutex_);
  // The shards that are due at some time and not running.
  std::set<std::pair<absl::Time, ShardId>> queue_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
  PeriodicTask takeover_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_SHARD_SCHEDULER_H_
