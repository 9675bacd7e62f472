#ifndef OUTFEED_SERVER_SERIES_SNAPSHOT_H_
#define OUTFEED_SERVER_SERIES_SNAPSHOT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "server/runs/run_view.h"
#include "server/series/blobs.h"
#include "server/series/expansion_lease.h"
#include "server/series/journal.h"
#include "server/series/kinds/kinds.h"
#include "server/series/segment.h"

namespace outfeed {

// Series under this prefix describe the machine, not the training.
inline bool IsSystemName(std::string_view name) { return name.starts_with("system/"); }

// What one writer logged under one name.
template <typename Kind>
struct RecordStream {
  const WriterInfo* writer = nullptr;
  FirstRecord first;
  Extent extent;
  // Its records, in logging order: those of the spines, then the fresh ones.
  absl::InlinedVector<SpineLocation, 1> spines;
  std::vector<typename Kind::Record> fresh;
  // A later attempt or import hides its records from this step onward.
  std::optional<int64_t> superseded_from;
};

template <typename Kind>
struct Series {
  std::string name;
  // In the order of RunView::writers.
  std::vector<RecordStream<Kind>> streams;
};

// By shard number. A shard that is absent stands at zero.
using Positions = std::map<uint32_t, Watermarks>;

struct NameFilter {
  // Null accepts every name.
  std::function<bool(std::string_view)> accept;
  // If given, no name outside these bounds is accepted, which spares reading about the others.
  std::string lowest;
  std::optional<std::string> highest;

  static NameFilter Only(std::vector<std::string> names);
  // An empty pattern matches everything.
  static NameFilter Matching(const std::string& pattern);

  bool operator()(std::string_view name) const { return accept == nullptr || accept(name); }
};

// Every batch of a run that was acknowledged before the snapshot began, each exactly once. It
// points into the RunView that it was read for.
template <typename Kind>
struct Snapshot {
  // A thread may hold only one snapshot at a time.
  ExpansionLease lease;
  // In the order in which the names were first logged.
  std::vector<Series<Kind>> series;
  // The batches that it holds.
  Positions reached;
  // Of the segments that its spines lie in.
  std::vector<std::shared_ptr<void>> pins;
};

// These are compiled once for each kind, and not in every file that reads.
template <typename Kind>
using SnapshotFunction = absl::StatusOr<Snapshot<Kind>> (*)(BlobCache&, const RunView&,
                                                            const NameFilter&, const Positions*);
extern const PerKind<SnapshotFunction> kSnapshotFunctions;

// With `after`, batches up to there may be left out, which makes following a run cheap; the order
// of series and `superseded_from` are then meaningless.
template <typename Kind>
absl::StatusOr<Snapshot<Kind>> ReadSnapshot(BlobCache& blobs, const RunView& run,
                                            const NameFilter& filter,
                                            const Positions* after = nullptr) {
  return std::get<SnapshotFunction<Kind>>(kSnapshotFunctions)(blobs, run, filter, after);
}

// The two last steps of ReadSnapshot, for series that come from elsewhere.
template <typename Kind>
void MarkSuperseded(const RunView& run, std::vector<Series<Kind>>& series);
template <typename Kind>
void SortByFirstLogged(std::vector<Series<Kind>>& series);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_SNAPSHOT_H_
