#include "server/runs/run_config.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "server/runs/user_text.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using Json = nlohmann::ordered_json;
using storage::ConfigEntry;
using storage::ConfigRecord;

// Writing JSON recurses, and parsing it walks a container for each key or object added to it.
constexpr int kMaxDepth = 64;
constexpr int kMaxKeys = 20'000;

absl::StatusOr<Json> Parse(std::string_view text) {
  int keys = 0;
  bool too_deep = false;
  const auto watch = [&](int depth, Json::parse_event_t event, Json&) {
    too_deep |= depth > kMaxDepth;
    keys += event == Json::parse_event_t::key || event == Json::parse_event_t::object_start ? 1 : 0;
    return !too_deep && keys <= kMaxKeys;
  };
  Json json = Json::parse(text, watch, /*allow_exceptions=*/false);
  if (too_deep || keys > kMaxKeys) {
    return absl::InvalidArgumentError(absl::StrCat("the config is past the limit of ", kMaxKeys,
                                                   " keys and objects, or of ", kMaxDepth,
                                                   " levels"));
  }
  if (json.is_discarded()) {
    return absl::InvalidArgumentError(absl::StrCat("the config is not JSON: ", Quoted(text)));
  }
  return json;
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

absl::Status CheckSize(size_t bytes) {
  if (bytes <= kMaxConfigBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the config and tags would have ", bytes,
                                                 " bytes, past the limit of ", kMaxConfigBytes));
}

template <typename Change>
absl::Status Update(Store& store, std::string_view run_id, Change change) {
  return UpdateRecord<ConfigRecord>(store, RunPartition(run_id), Key(kConfigTag),
                                    [&](ConfigRecord& config) {
                                      change(config);
                                      return CheckSize(config.ByteSizeLong());
                                    });
}

// A key may itself hold dots, so each that begins the path is tried.
bool Has(const Json& json, std::string_view path, const Json& wanted, std::string_view text) {
  if (!json.is_object()) return false;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    if (path == key) {
      if (value == wanted || (value.is_string() && value.get_ref<const std::string&>() == text)) {
        return true;
      }
    } else if (path.starts_with(key) && path[key.size()] == '.' &&
               Has(value, path.substr(key.size() + 1), wanted, text)) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::Status UpdateConfig(Store& store, std::string_view run_id, std::string_view json,
                          absl::Time time) {
  OUTFEED_RETURN_IF_ERROR(CheckSize(json.size()));
  OUTFEED_ASSIGN_OR_RETURN(const Json update, Parse(json));
  if (!update.is_object()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the config must be a JSON object, not ", update.type_name()));
  }
  return Update(store, run_id, [&](ConfigRecord& config) {
    absl::flat_hash_map<std::string, ConfigEntry*> entries;
    for (ConfigEntry& entry : *config.mutable_entries()) entries[entry.key()] = &entry;
    for (const auto& [key, value] : update.get_ref<const Json::object_t&>()) {
      ConfigEntry*& entry = entries[key];
      if (entry == nullptr) {
        entry = config.add_entries();
      } else if (entry->updated_us() > absl::ToUnixMicros(time)) {
        continue;
      }
      entry->set_key(key);
      entry->set_json(Dump(value));
      entry->set_updated_us(absl::ToUnixMicros(time));
    }
  });
}

absl::Status AddTags(Store& store, std::string_view run_id, std::span<const std::string> tags) {
  return Update(store, run_id, [&](ConfigRecord& config) {
    absl::flat_hash_set<std::string> known(config.tags().begin(), config.tags().end());
    for (const std::string& tag : tags) {
      if (known.insert(tag).second) config.add_tags(tag);
    }
  });
}

absl::StatusOr<ConfigRecord> ReadConfig(Store& store, std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(auto stored,
                           GetRecord<ConfigRecord>(store, RunPartition(run_id), Key(kConfigTag)));
  return std::move(stored.record);
}

std::string ConfigJson(const ConfigRecord& config) {
  const auto format = [](std::string* out, const ConfigEntry& entry) {
    absl::StrAppend(out, Dump(entry.key()), ":", entry.json());
  };
  return absl::StrCat("{", absl::StrJoin(config.entries(), ",", format), "}");
}

bool ConfigHas(const ConfigRecord& config, std::string_view path, std::string_view value) {
  const Json wanted = Parse(value).value_or(Json(value));
  return std::ranges::any_of(config.entries(), [&](const ConfigEntry& entry) {
    if (!path.starts_with(entry.key())) return false;
    Json part = Json::object();
    part[entry.key()] = Parse(entry.json()).value_or(Json());
    return Has(part, path, wanted, value);
  });
}

}  // namespace outfeed
