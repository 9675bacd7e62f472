#ifndef OUTFEED_CLIENT_CLI_OUTPUT_FLAT_CONFIG_H_
#define OUTFEED_CLIENT_CLI_OUTPUT_FLAT_CONFIG_H_

#include <string>
#include <string_view>
#include <utility>

#include "client/cpp/base/json.h"

namespace outfeed::cli {

// The values of a run's config, with dotted paths for those of nested objects.
inline Json::Members FlatConfig(std::string_view config_json, const std::string& prefix = "") {
  Json::Members flat;
  for (auto& [key, value] : Json::ParseObject(config_json).value_or(Json::Members())) {
    Json::Members nested;
    if (value.is_object()) nested = FlatConfig(value.text(), prefix + key + ".");
    if (nested.empty()) flat.emplace_back(prefix + key, std::move(value));
    flat.insert(flat.end(), nested.begin(), nested.end());
  }
  return flat;
}

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_OUTPUT_FLAT_CONFIG_H_
