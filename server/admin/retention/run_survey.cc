#include "server/admin/retention/run_survey.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/runs/catalog.h"
#include "server/runs/deletions.h"
#include "server/runs/lifetime.h"
#include "server/series/manifest.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// By then a run's last batches are sealed, and an engine's estimate has lost what was purged.
constexpr absl::Duration kSettlingTime = absl::Minutes(5);

// `tags` ascend.
std::vector<KeyRange> AllBut(std::initializer_list<char> tags) {
  std::vector<KeyRange> ranges = {KeyRange::All()};
  for (const char tag : tags) {
    const KeyRange left_out = KeyRange::WithPrefix(Key(tag));
    ranges.back().end = left_out.begin;
    ranges.push_back({left_out.end, KeyRange::All().end});
  }
  return ranges;
}

// An engine's estimate may count deleted keys, so it is not asked about those that come and go.
absl::StatusOr<uint64_t> SizeWithoutRawTensors(Store& store, const RunView& run) {
  OUTFEED_ASSIGN_OR_RETURN(uint64_t total,
                           store.Size(RunPartition(run.id), AllBut({kRawTensorTag})));
  for (const auto& [shard, slots] : run.shards) {
    const std::string partition = ShardId{run.id, shard}.partition();
    OUTFEED_ASSIGN_OR_RETURN(
        const uint64_t lasting,
        store.Size(partition, AllBut({kEmissionsTag, kJournalTag, kSegmentTag})));
    OUTFEED_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Read(store, partition));
    total += lasting;
    for (const Segment& segment : manifest.segments) total += segment.bytes;
  }
  return total;
}

}  // namespace

absl::StatusOr<SurveyedRun> RunSurvey::One(const std::string& run_id) {
  Store& store = catalog_.store();
  const absl::Time now = catalog_.Now();
  OUTFEED_ASSIGN_OR_RETURN(const Lineage lineage, catalog_.ReadLineage(run_id));
  const RunView view = lineage.Run(0);
  SurveyedRun run{.id = run_id, .name = view.name, .updated = view.created};
  run.all_writers_ended = !lineage.writers().empty();
  for (const WriterRecord& writer : lineage.writers()) {
    run.updated = std::max(run.updated, LifetimeOf(writer.Describe(), now).last_seen);
    run.all_writers_ended &= writer.status->has_end();
  }
  absl::Time purged = absl::InfinitePast();
  for (const storage::Deletion& deletion : lineage.record().deletions()) {
    purged = std::max(purged, absl::FromUnixMicros(deletion.purged_us()));
    // Or retention would take again at once what has just been brought back.
    run.updated = std::max(run.updated, absl::FromUnixMicros(deletion.undone_us()));
  }
  run.deleted = lineage.record().hidden_us() != 0;
  run.shrinking = now - purged <= kSettlingTime;
  const absl::Time changed = std::max(run.updated, purged);
  OUTFEED_ASSIGN_OR_RETURN(
      run.raw_tensor_bytes,
      store.Size(RunPartition(run_id), std::array{KeyRange::WithPrefix(Key(kRawTensorTag))}));

  Settled size;
  {
    absl::MutexLock lock(mutex_);
    if (const auto known = settled_.find(run_id); known != settled_.end()) size = known->second;
  }
  if (size.bytes == 0 || size.changed != changed) {
    OUTFEED_ASSIGN_OR_RETURN(size.bytes, SizeWithoutRawTensors(store, view));
    absl::MutexLock lock(mutex_);
    if (now - changed > kSettlingTime) settled_[run_id] = {changed, size.bytes};
  }
  run.bytes = size.bytes + run.raw_tensor_bytes;
  return run;
}

absl::StatusOr<std::vector<SurveyedRun>> RunSurvey::All(
    const std::function<absl::Status()>& check_live) {
  OUTFEED_ASSIGN_OR_RETURN(auto entries, catalog_.List("", "", std::numeric_limits<size_t>::max()));
  OUTFEED_ASSIGN_OR_RETURN(const auto markers, ListDeletionMarkers(catalog_.store()));
  for (const DeletionMarker& marker : markers) entries.push_back({.run_id = marker.run_id});
  std::vector<SurveyedRun> runs;
  // While a run is being renamed, two names lead to it.
  absl::flat_hash_set<std::string> ids;
  for (const Catalog::Entry& entry : entries) {
    OUTFEED_RETURN_IF_ERROR(check_live());
    if (!ids.insert(entry.run_id).second) continue;
    absl::StatusOr<SurveyedRun> run = One(entry.run_id);
    if (absl::IsNotFound(run.status())) continue;
    if (absl::IsDataLoss(run.status())) {
      run = SurveyedRun{.id = entry.run_id,
                        .name = entry.name,
                        .deleted = entry.name.empty(),
                        .damage = std::string(run.status().message())};
    }
    OUTFEED_RETURN_IF_ERROR(run.status());
    runs.push_back(*std::move(run));
  }
  std::ranges::sort(runs, {}, [](const SurveyedRun& run) { return std::tie(run.updated, run.id); });
  absl::MutexLock lock(mutex_);
  absl::erase_if(settled_, [&](const auto& known) { return !ids.contains(known.first); });
  return runs;
}

}  // namespace outfeed
