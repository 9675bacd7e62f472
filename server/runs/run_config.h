// A run's config and tags.

#ifndef OUTFEED_SERVER_RUNS_RUN_CONFIG_H_
#define OUTFEED_SERVER_RUNS_RUN_CONFIG_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/runs/records.pb.h"
#include "server/store/store.h"

namespace outfeed {

// Of the config and tags together.
inline constexpr size_t kMaxConfigBytes = 1 << 20;

// Replaces top-level keys with those of the JSON object, except where a later update has already
// arrived, so repeating it is harmless. INVALID_ARGUMENT means that the update is at fault.
absl::Status UpdateConfig(Store& store, std::string_view run_id, std::string_view json,
                          absl::Time time);

absl::Status AddTags(Store& store, std::string_view run_id, std::span<const std::string> tags);

absl::StatusOr<storage::ConfigRecord> ReadConfig(Store& store, std::string_view run_id);

std::string ConfigJson(const storage::ConfigRecord& config);

// Whether the config has `value` at `path`, as ListRunsRequest.config defines them.
bool ConfigHas(const storage::ConfigRecord& config, std::string_view path, std::string_view value);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_RUN_CONFIG_H_
