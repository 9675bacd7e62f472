// A config as JSON.

#ifndef OUTFEED_SERVER_RUNS_CONFIG_JSON_H_
#define OUTFEED_SERVER_RUNS_CONFIG_JSON_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "outfeed/v1/run.pb.h"
#include "server/runs/records.pb.h"

namespace outfeed {

inline constexpr int kMaxConfigDepth = 64;

struct ConfigMember {
  std::string key;
  // Without white space. Empty if it is nested more deeply than kMaxConfigDepth.
  std::string json;
};

// The top-level members of a JSON object, in order, in time that is linear in its size.
absl::StatusOr<std::vector<ConfigMember>> SplitConfig(std::string_view json);

std::string ConfigJson(const storage::ConfigRecord& config);

// Whether the config has `value` at `path`, as ListRunsRequest.config defines them.
bool ConfigHas(const storage::ConfigRecord& config, std::string_view path, std::string_view value);

// The first hundred values that both have and that differ.
std::vector<v1::ConfigChange> ConfigChanges(const storage::ConfigRecord& before,
                                            const storage::ConfigRecord& after);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_CONFIG_JSON_H_
