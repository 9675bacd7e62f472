#include "server/runs/config_json.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "nlohmann/json.hpp"

namespace outfeed {
namespace {

using Json = nlohmann::json;
using storage::ConfigEntry;
using storage::ConfigRecord;

constexpr size_t kMaxChanges = 100;
constexpr size_t kMaxChangeBytes = 200;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// A discarded value if it is not JSON.
Json Parse(std::string_view text) { return Json::parse(text, nullptr, /*allow_exceptions=*/false); }

// Writes the text again as it is read, since a tree that keeps its keys' order is slow to build.
class Splitter : public Json::json_sax_t {
 public:
  bool null() override { return Value("null"); }
  bool boolean(bool value) override { return Value(Dump(value)); }
  bool number_integer(number_integer_t value) override { return Value(Dump(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Value(Dump(value)); }
  bool number_float(number_float_t value, const string_t&) override { return Value(Dump(value)); }
  bool string(string_t& value) override { return Value(Dump(std::move(value))); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return depth_ == 0 ? ++depth_ > 0 : Open("{"); }
  bool start_array(size_t) override { return Open("["); }
  bool end_object() override { return Close("}"); }
  bool end_array() override { return Close("]"); }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(string_t& name) override {
    if (depth_ > 1) return Value(Dump(std::move(name)) + ":");
    members.push_back({std::move(name)});
    too_deep_ = false;
    return true;
  }

  std::vector<ConfigMember> members;

 private:
  bool Value(std::string_view text) {
    if (members.empty()) return false;
    if (too_deep_) return true;
    std::string& json = members.back().json;
    if (!json.empty() && json.back() != '{' && json.back() != '[' && json.back() != ':')
      json += ',';
    json += text;
    return true;
  }

  bool Open(std::string_view bracket) {
    if (!Value(bracket)) return false;
    too_deep_ |= ++depth_ > kMaxConfigDepth;
    if (too_deep_) members.back().json.clear();
    return true;
  }

  bool Close(std::string_view bracket) {
    if (--depth_ > 0 && !too_deep_) members.back().json += bracket;
    return true;
  }

  int depth_ = 0;
  bool too_deep_ = false;
};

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

void Compare(const std::string& path, const Json& before, const Json& after,
             std::vector<v1::ConfigChange>& changes) {
  if (before.is_object() && after.is_object()) {
    for (const auto& [key, value] : after.get_ref<const Json::object_t&>()) {
      const auto old = before.find(key);
      if (old != before.end()) Compare(absl::StrCat(path, ".", key), *old, value, changes);
    }
  } else if (changes.size() < kMaxChanges && before != after) {
    v1::ConfigChange& change = changes.emplace_back();
    change.set_key(Truncated(path, kMaxChangeBytes));
    change.set_before(Truncated(Dump(before), kMaxChangeBytes));
    change.set_after(Truncated(Dump(after), kMaxChangeBytes));
  }
}

}  // namespace

absl::StatusOr<std::vector<ConfigMember>> SplitConfig(std::string_view json) {
  Splitter splitter;
  if (Json::sax_parse(json, &splitter)) return std::move(splitter.members);
  const Json other = Parse(json);
  return absl::InvalidArgumentError(
      other.is_discarded()
          ? absl::StrCat("the config is not JSON: ", Quoted(json))
          : absl::StrCat("the config must be a JSON object, not ", other.type_name()));
}

std::string ConfigJson(const ConfigRecord& config) {
  const auto format = [](std::string* out, const ConfigEntry& entry) {
    absl::StrAppend(out, Dump(entry.key()), ":", entry.json());
  };
  return absl::StrCat("{", absl::StrJoin(config.entries(), ",", format), "}");
}

bool ConfigHas(const ConfigRecord& config, std::string_view path, std::string_view value) {
  const Json wanted = Parse(value);
  return std::ranges::any_of(config.entries(), [&](const ConfigEntry& entry) {
    if (!path.starts_with(entry.key())) return false;
    Json part = Json::object();
    part[entry.key()] = Parse(entry.json());
    return Has(part, path, wanted, value);
  });
}

std::vector<v1::ConfigChange> ConfigChanges(const ConfigRecord& before, const ConfigRecord& after) {
  absl::flat_hash_map<std::string_view, std::string_view> old;
  for (const ConfigEntry& entry : before.entries()) old[entry.key()] = entry.json();
  std::vector<v1::ConfigChange> changes;
  for (const ConfigEntry& entry : after.entries()) {
    const auto found = old.find(entry.key());
    if (found == old.end() || found->second == entry.json()) continue;
    Compare(entry.key(), Parse(found->second), Parse(entry.json()), changes);
  }
  return changes;
}

}  // namespace outfeed
