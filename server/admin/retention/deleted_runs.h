#ifndef OUTFEED_SERVER_ADMIN_RETENTION_DELETED_RUNS_H_
#define OUTFEED_SERVER_ADMIN_RETENTION_DELETED_RUNS_H_

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "outfeed/v1/run.pb.h"
#include "server/runs/catalog.h"
#include "server/runs/deletions.h"

namespace outfeed {

class Sealer;

// A deletion that can be undone.
struct DeletedRun {
  DeletionMarker marker;
  // With "~N" if it was an earlier run.
  std::string name;
  // If it is of this import alone.
  std::string import_id;

  absl::Time time() const { return absl::FromUnixMicros(marker.time_us); }
};

// Deletes runs, brings them back and purges them: see server/runs/deletions.h. All of it works on a
// full disk, and may be cut short at any step. Any thread may call it, and calls block.
class DeletedRuns {
 public:
  static constexpr absl::Duration kDefaultMaxAge = absl::Hours(7 * 24);

  DeletedRuns(Catalog& catalog, Sealer& sealer) : catalog_(catalog), sealer_(sealer) {}

  // After which retention purges them.
  absl::Duration max_age() const { return absl::Hours(max_age_hours_.load()); }
  void set_max_age(absl::Duration age) { max_age_hours_ = absl::ToDoubleHours(age); }

  absl::StatusOr<DeletedRun> Delete(std::string_view name);
  // All runs of one name. A job that started after `as_of` begins a new run.
  absl::StatusOr<DeletedRun> DeleteAll(const std::string& run_id, absl::Time as_of);
  // `run` has the import's writers, or shares its name with a run that has.
  absl::StatusOr<DeletedRun> UndoImport(const RunView& run, std::string_view import_id);

  // nullopt if it cannot be undone.
  absl::StatusOr<std::optional<DeletedRun>> Read(const DeletionMarker& marker);
  // With no `id`, the latest deletion of a run of this name.
  absl::StatusOr<DeletedRun> Find(std::string_view name, std::string_view id);
  v1::DeletedRun Describe(const DeletedRun& deleted) const;

  // Returns the name that it has now.
  absl::StatusOr<std::string> Undelete(const DeletedRun& deleted, std::string_view new_name);

  // NOT_FOUND if there is no such deletion, or it has been undone. It is safe to repeat.
  absl::Status Purge(const DeletionMarker& marker);

  // For a marker of which Read finds nothing: finishes whatever left it behind.
  absl::Status Settle(const DeletionMarker& marker);

 private:
  // `choose` gives a deletion without its time. If the writers cannot be read, it gets none of
  // them.
  absl::StatusOr<DeletedRun> Hide(
      const std::string& run_id,
      absl::FunctionRef<absl::StatusOr<storage::Deletion>(const Lineage&)> choose,
      std::optional<absl::Time> as_of = std::nullopt);
  absl::Status ErasePurgedWriters(const std::string& run_id, const storage::RunRecord& run);

  Catalog& catalog_;
  Sealer& sealer_;
  std::atomic<double> max_age_hours_ = absl::ToDoubleHours(kDefaultMaxAge);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_RETENTION_DELETED_RUNS_H_
