#ifndef OUTFEED_SERVER_RUNS_LINEAGE_H_
#define OUTFEED_SERVER_RUNS_LINEAGE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "server/runs/deletions.h"
#include "server/runs/launch_summary.h"
#include "server/runs/launches.h"
#include "server/runs/records.pb.h"
#include "server/runs/roster.h"
#include "server/runs/run_view.h"

namespace outfeed {

// Everything that was started under one name, at one moment.
//
// A launch that trains is an attempt, and either begins from the start or resumes an earlier one.
// So the attempts form trees, and a run is the path from a root to an attempt that nothing has
// resumed, or that went on although something did. The name shows the run of the latest attempt.
// A launch that does not train is a reopening, and adds to the run that it found, as a side job
// does. What starts while a run is deleted never becomes part of it, even if it is brought back.
// Nothing of this is stored: docs/data-model.md gives the rules.
class Lineage {
 public:
  Lineage(std::string id, storage::RunRecord record, std::vector<WriterRecord> writers,
          absl::Time now);

  const storage::RunRecord& record() const { return record_; }
  const std::vector<WriterRecord>& writers() const { return writers_; }

  // At least 1. Run 0 is the one that the name shows, and the earlier ones follow by number. It has
  // no writers if all are deleted.
  size_t run_count() const { return ends_.size(); }
  RunView Run(size_t index) const;

  // The earlier run with this number in its name.
  std::optional<RunView> Numbered(uint32_t number) const;

  bool HasAttempt(uint32_t number) const;

  bool HasDeleted(std::string_view attempt_id) const;

  // The run that shows this attempt whole, if one does, and otherwise the latest that has it. For a
  // reopening, it is the run up to there, with the reopening as its last attempt.
  std::optional<RunView> Showing(std::string_view attempt_id) const;

  // Of all runs, oldest first.
  std::vector<std::string> AttemptIds() const;

  // The id of the launch of each of writers(), or "" for a side job.
  std::vector<std::string_view> LaunchIds() const;

 private:
  static constexpr size_t kNone = WriterInfo::kNoAttempt;

  struct Node {
    Launch launch;
    LaunchSummary summary;
    bool is_attempt = false;
    bool has_trained = false;
    // The attempt before it in its run. For a reopening, the attempt that it adds to.
    size_t parent = kNone;
    // Where the curves of its run began, if it has trained.
    SeriesStarts origin;
    // Side jobs and the writers of reopenings that add to it.
    std::vector<size_t> guests;
    uint32_t number = 0;
    Absences absences;
    bool deleted = false;
    // The index of the run that shows it.
    size_t run = kNone;

    bool exists() const { return is_attempt && !deleted; }
  };

  void NoteDeletions();
  void FindAttempts();
  // Of the attempts that have trained, which are in order.
  size_t ChooseParent(const Node& node, const std::vector<size_t>& trained) const;
  void Link(size_t parent, const std::vector<size_t>& attempts);
  void NumberAttempts();
  void FindRuns();
  void PlaceGuests();
  RunView ViewUpTo(size_t end, size_t run) const;

  std::string id_;
  storage::RunRecord record_;
  std::vector<WriterRecord> writers_;
  // For each of `writers_`.
  std::vector<bool> deleted_;
  // The index in `nodes_` of each of `writers_`, or kNone.
  std::vector<size_t> node_of_;
  // Oldest first.
  std::vector<Node> nodes_;
  // The guests of a name that has no attempt.
  std::vector<size_t> unhosted_;
  // The last attempt of each run; or only kNone.
  std::vector<size_t> ends_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_LINEAGE_H_
