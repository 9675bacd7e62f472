#ifndef OUTFEED_SERVER_SERIES_SHARD_SCHEDULER_H_
#define OUTFEED_SERVER_SERIES_SHARD_SCHEDULER_H_

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/store/layout.h"
#include "server/store/store.h"

namespace outfeed {

// Runs one kind of background work on shards, never twice at once on the same shard. While a shard
// may have work, a marker in the catalogue says so; after a crash the markers tell where to resume
// without a look at every run. Any thread may call it.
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

  // Takes on the work that earlier servers left.
  absl::Status Resume();

  // Blocks until the marker is durable.
  absl::StatusOr<Lease> Hold(const ShardId& shard);

  // Has the shard visited within `delay`.
  void Wake(const ShardId& shard, absl::Duration delay);

  // Visits every shard now, and waits until all are done or `timeout` has passed.
  void Drain(absl::Duration timeout);

 private:
  struct State {
    std::vector<KeyRange> markers;
    bool marked = false;
    int leases = 0;
    bool running = false;
    absl::Time due = absl::InfiniteFuture();
  };

  void Schedule(const ShardId& shard, absl::Time due) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();
  void VisitShard(const ShardId& shard);

  Store& store_;
  const std::string name_;
  const std::string marker_prefix_;
  const Visit visit_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  absl::flat_hash_map<ShardId, State> states_ ABSL_GUARDED_BY(mutex_);
  // The shards that are due at some time and not running.
  std::set<std::pair<absl::Time, ShardId>> queue_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_SHARD_SCHEDULER_H_
