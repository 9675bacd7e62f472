// Configs and tags. Each writer keeps its own, and those of attempts and runs are made from them.

#ifndef OUTFEED_SERVER_RUNS_RUN_CONFIG_H_
#define OUTFEED_SERVER_RUNS_RUN_CONFIG_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/runs/catalog.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"
#include "server/store/store.h"

namespace outfeed {

// Of one writer's config and tags together.
inline constexpr size_t kMaxConfigBytes = Store::kMaxValueBytes;

struct TimedUpdate {
  // A JSON object.
  std::string_view json;
  absl::Time time;
};

// Replaces top-level keys of the writer's config, except where a later update has already arrived,
// so repeating it is harmless. It notes the result in `activity`, which the caller must record.
// Returns a sentence for each part that it had to leave out.
absl::StatusOr<std::vector<std::string>> UpdateConfig(Store& store, const Enrolment& writer,
                                                      std::span<const TimedUpdate> updates,
                                                      std::span<const std::string> tags,
                                                      storage::Activity& activity);

struct RunConfigs {
  // With the tags.
  storage::ConfigRecord run;
  // One for each of RunView::attempts.
  std::vector<storage::ConfigRecord> attempts;
};

absl::StatusOr<RunConfigs> ReadConfigs(Store& store, const RunView& run);

// Lays `from` over `into`, key by key: the one that was set later wins.
void MergeConfig(const storage::ConfigRecord& from, storage::ConfigRecord& into);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_RUN_CONFIG_H_
