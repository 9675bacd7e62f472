#ifndef OUTFEED_SERVER_WATCHDOG_WATCHED_RUN_H_
#define OUTFEED_SERVER_WATCHDOG_WATCHED_RUN_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/base/reloadable.h"
#include "server/query/scope.h"
#include "server/watchdog/watched_writer.h"
#include "server/watchdog/webhooks/notifier.h"
#include "server/watchdog/why/recent_tensors.h"

namespace outfeed::watchdog {

// What the watched runs of one server share. It must outlive them.
struct RunParts {
  QueryParts query;
  Notifier& notifier;
  Reloadable<v1::RuleSet> rules;
  std::atomic<size_t> recent_tensor_bytes = 0;
  // Called when a visit has stopped a run.
  std::function<void(const std::string& run_id)> on_stop;
  // Tells this server's accounts of ranks from others'.
  uint64_t server = 0;
  // When the store last refused a writer.
  std::atomic<int64_t> outage_us = 0;
  std::atomic<int64_t> remembered_tensors = 0;
  std::atomic<int64_t> recent_tensors_held = 0;
};

// One server's watch over the runs of one name. Any thread may call it, and calls block.
class WatchedRun {
 public:
  WatchedRun(RunParts& parts, std::string id);

  const std::string& id() const { return id_; }

  // Connects the writer, which it remembers from before or takes on now. It may correct its
  // attempt.
  absl::StatusOr<std::shared_ptr<WatchedWriter>> Connect(WatchedWriter::Identity identity);

  // Reads the run's own rules again.
  absl::Status RefreshRules();

  // For when the server's rules have changed.
  void ForgetRules();

  // For Batch.rules_json.
  absl::Status SetRules(const WatchedWriter& writer, std::string_view json);

  // Returns once the batch's alerts, stop and offending tensors are durable.
  absl::StatusOr<Recorded> Judge(WatchedWriter& writer, const v1::Batch& batch,
                                 std::vector<std::string> elements);

  absl::Status FlushRecentTensors() { return recent_.Flush(store(), id_); }

  // Does the work that no batch sets off, one call at a time. Returns how soon to come again, or
  // absl::InfiniteDuration() if there is nothing left to watch.
  absl::StatusOr<absl::Duration> Visit();

 private:
  using Writers = std::vector<std::shared_ptr<WatchedWriter>>;

  Store& store() const { return parts_.query.catalog.store(); }
  absl::Time Now() const { return parts_.query.catalog.Now(); }
  std::shared_ptr<const Rules> RulesOf(const std::string& attempt_id);
  absl::StatusOr<Past> PastOfWriter(const WatchedWriter::Identity& writer, int64_t first_step,
                                    const Rules& rules);
  absl::Status Record(const Reporter& reporter, std::span<const Finding> findings,
                      Recorded& recorded);

  // Forgets the writers that are long gone, tells those that have changed attempt, and returns the
  // rest.
  Writers KeepWriters(const Lineage& lineage, std::span<const RunView> runs);
  // These two return whether there is more to do later.
  absl::StatusOr<bool> VisitEvaluations(const RunView& run, const Writers& writers,
                                        Recorded& recorded);
  absl::StatusOr<bool> VisitRanks(const RunView& run, const Writers& writers,
                                  absl::Duration interval, Recorded& recorded);

  RunParts& parts_;
  const std::string id_;
  const absl::Time created_;
  RecentTensors recent_;
  // Whether it has had several. A rank 0 that gives no world size may be alone.
  std::atomic<bool> has_ranks_ = false;

  // These belong to the visit.
  absl::Time listening_since_;
  absl::Time next_visit_ = absl::InfiniteFuture();
  bool attempts_have_ended_ = false;

  // The store's compare-and-set makes changes safe. This spares many ranks that fail together from
  // retrying against each other.
  absl::Mutex recording_mutex_;
  absl::Mutex view_mutex_;
  // For PastOfWriter, until the next visit.
  std::shared_ptr<const RunView> view_ ABSL_GUARDED_BY(view_mutex_);
  // Held across a refresh, so that older rules never follow newer ones.
  absl::Mutex refresh_mutex_;
  absl::Mutex mutex_ ABSL_ACQUIRED_AFTER(refresh_mutex_);
  storage::RunRecord record_ ABSL_GUARDED_BY(mutex_);
  // By attempt.
  std::map<std::string, std::shared_ptr<const Rules>> rules_ ABSL_GUARDED_BY(mutex_);
  std::map<Slot, std::shared_ptr<WatchedWriter>> writers_ ABSL_GUARDED_BY(mutex_);
  // The true attempts of a large job's writers that are marked as regrouped.
  std::map<Slot, std::string> corrections_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WATCHED_RUN_H_
