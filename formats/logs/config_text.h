// A log's hyperparameters as JSON.

#ifndef OUTFEED_FORMATS_LOGS_CONFIG_TEXT_H_
#define OUTFEED_FORMATS_LOGS_CONFIG_TEXT_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "formats/text/quote.h"

namespace outfeed::logs {

// By key, the JSON of each value.
using ConfigMembers = std::map<std::string, std::string>;

inline std::string JsonString(std::string_view text) {
  return absl::StrCat("\"", Printable(text, Escapes::kJson), "\"");
}

inline std::string JsonObject(const ConfigMembers& members) {
  const auto append = [](std::string* json, const ConfigMembers::value_type& member) {
    absl::StrAppend(json, JsonString(member.first), ":", member.second);
  };
  return absl::StrCat("{", absl::StrJoin(members, ",", append), "}");
}

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_CONFIG_TEXT_H_
