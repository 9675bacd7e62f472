#ifndef OUTFEED_SERVER_RUNS_CATALOG_H_
#define OUTFEED_SERVER_RUNS_CATALOG_H_

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "outfeed/v1/ingest.pb.h"
#include "server/base/clock.h"
#include "server/runs/lineage.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"
#include "server/store/layout.h"
#include "server/store/store.h"

namespace outfeed {

// A writer's place in its run.
struct Enrolment {
  std::string run_id;
  Slot slot;
  // What to add to a time by the writer's clock.
  absl::Duration clock_offset;

  ShardId shard() const { return {run_id, slot.shard}; }
};

// The refusal that a purged run's writers get, and what those of a deleted one are told.
absl::Status DeletedRunError(std::string_view name);
std::string DeletedRunNotice(std::string_view name);

// Empty if there has never been such a run.
absl::StatusOr<storage::RunRecord> ReadRunRecord(Store& store, std::string_view run_id);

// The runs and their names. All runs of one name have one id: see lineage.h. It keeps nothing in
// memory. Any thread may call it, and calls block.
class Catalog {
 public:
  struct Entry {
    std::string name;
    std::string run_id;
  };

  Catalog(Store& store, Clock clock) : store_(store), clock_(std::move(clock)) {}

  Store& store() const { return store_; }
  const Clock& clock() const { return clock_; }
  absl::Time Now() const { return clock_(); }

  // Says whether a writer may log to the run of this name.
  using Admission = std::function<absl::Status(std::string_view run_name)>;

  // Checks a Hello that arrived at `received`, and enrols its writer, creating the run if need be.
  // `admit` is asked about the name in the Hello, and about the present name of the run that the
  // Hello leads to, before anything is written.
  absl::StatusOr<Enrolment> Enrol(const v1::Hello& hello, absl::Time received,
                                  const Admission& admit = nullptr);

  // Of an enrolled writer's launch, as things stand. Empty for a side job.
  absl::StatusOr<std::string> AttemptIdOf(const v1::Writer& writer, const Enrolment& enrolment);

  // In these three, `name` may be that of an earlier run.
  absl::StatusOr<std::string> IdOf(std::string_view name);
  // With `attempt_id`, the run that has that attempt, which may be another of the same name.
  absl::StatusOr<RunView> View(std::string_view name, std::string_view attempt_id = "");
  absl::StatusOr<std::pair<Lineage, RunView>> Find(std::string_view name);

  // These two also read a name whose runs are all deleted, until those are purged.
  absl::StatusOr<Lineage> ReadLineage(std::string_view run_id);
  // The run that the name shows.
  absl::StatusOr<RunView> ViewById(std::string_view run_id);

  // Up to `limit` names that begin with `prefix` and follow `after`, in order. After a crash, one
  // may lead to a run that has since been deleted or renamed.
  absl::StatusOr<std::vector<Entry>> List(std::string_view prefix, std::string_view after,
                                          size_t limit);

  // nullopt withdraws the request.
  absl::Status SetStop(const RunView& run, const std::optional<std::string>& reason);
  // Once an attempt has shown which run it is of, it takes on that run's stop by hand, if any.
  absl::StatusOr<std::optional<v1::Stop>> InheritStop(const Lineage& lineage,
                                                      std::string_view attempt_id);
  absl::Status Rename(std::string_view name, std::string_view new_name);

  // The run that has `name` now, or an empty id. It frees the name if that run is deleted.
  absl::StatusOr<std::string> Holder(std::string_view name);
  // Points `name` at the run, unless another has it.
  absl::Status Claim(std::string_view name, std::string_view run_id);

 private:
  struct Resolved {
    // Empty if no run has the name.
    std::string run_id;
    // The N of "name~N", or 0.
    uint32_t number = 0;
  };

  // A run that was given a name like "name~N" itself comes first.
  absl::StatusOr<Resolved> Resolve(std::string_view name);
  // Empty unless `name` is that of an earlier run, or with `or_resumed` was before a job resumed
  // it.
  absl::StatusOr<Resolved> ResolveEarlier(std::string_view name, bool or_resumed = false);
  // The run that had `name` at `started`; if none had, the one that has it now or a new one.
  absl::StatusOr<std::string> FindOrCreate(std::string_view name, absl::Time started);
  absl::Status Release(std::string_view name, std::string_view run_id, absl::Time until);

  Store& store_;
  const Clock clock_;
  // The store's compare-and-set is what makes changes safe. These only spare a thousand ranks
  // that start together from retrying against each other.
  std::array<absl::Mutex, 64> enrolment_mutexes_;
  absl::Mutex rename_mutex_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_CATALOG_H_
