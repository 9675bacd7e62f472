#ifndef OUTFEED_SERVER_STORE_MONGO_PROBER_H_
#define OUTFEED_SERVER_STORE_MONGO_PROBER_H_

#include <functional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/base/periodic_task.h"

namespace outfeed::mongo {

// Keeps asking whether a database answers, so that others can know without waiting for it. It logs
// each change. Any thread may call it.
class Prober {
 public:
  // `name` is the database's, for messages. It is taken to answer until `probe` says otherwise.
  Prober(std::string name, std::function<absl::Status()> probe, Clock clock = {});

  // UNAVAILABLE if the last probe failed, or the one under way is long overdue.
  absl::Status status() const;

 private:
  void Probe();

  const std::string name_;
  const std::function<absl::Status()> probe_;
  const Clock clock_;
  mutable absl::Mutex mutex_;
  absl::Status last_ ABSL_GUARDED_BY(mutex_);
  absl::Time overdue_from_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  PeriodicTask probing_;
};

}  // namespace outfeed::mongo

#endif  // OUTFEED_SERVER_STORE_MONGO_PROBER_H_
