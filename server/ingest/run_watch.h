#ifndef OUTFEED_SERVER_INGEST_RUN_WATCH_H_
#define OUTFEED_SERVER_INGEST_RUN_WATCH_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/base/periodic_task.h"
#include "server/runs/records.pb.h"
#include "server/store/store.h"

namespace outfeed {

// Tells the open streams of a run when it is stopped, renamed or deleted: at once if that was done
// here, and within a second if on another server. Any thread may call it.
class RunWatch {
 public:
  // Its methods must not block.
  class Listener {
   public:
    virtual ~Listener() = default;
    // Called with the run's present state, changed or not.
    virtual void OnRunState(const storage::RunRecord& run) = 0;
    // The stream must end with this status.
    virtual void OnEvicted(const absl::Status& status) = 0;
  };

  RunWatch(Store& store, Clock clock);

  // After this its own thread holds no listener. One thread at a time may call it.
  void StopPolling() { polling_.Stop(); }

  // Until the listener is destroyed.
  void Listen(const std::string& run_id, const std::shared_ptr<Listener>& listener);

  // Reads the run's state and tells its listeners. It blocks.
  void Refresh(const std::string& run_id);

  // Evicts all listeners, present and future, because the server is shutting down.
  void EvictAll();

  // The ids of those that have listeners.
  std::vector<std::string> WatchedRuns();

 private:
  struct Watched {
    std::vector<std::weak_ptr<Listener>> listeners;
    // The run's record as all of them were last told it.
    std::optional<std::string> told;
  };

  void Poll();
  std::vector<std::shared_ptr<Listener>> ListenersOf(const std::string& run_id,
                                                     std::optional<std::string> told);

  Store& store_;
  // Held across a refresh, so that an older state never follows a newer one.
  absl::Mutex refresh_mutex_;
  absl::Mutex mutex_ ABSL_ACQUIRED_AFTER(refresh_mutex_);
  absl::flat_hash_map<std::string, Watched> runs_ ABSL_GUARDED_BY(mutex_);
  bool evicting_ ABSL_GUARDED_BY(mutex_) = false;
  PeriodicTask polling_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_RUN_WATCH_H_
