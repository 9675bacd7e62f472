// JSON as people write and programs dump it: with comments, commas that end a list, and bare NaN
// and infinities, which become strings. Several documents, as in JSON Lines, become one list.
// Every error begins with the file's name, and one of syntax gives the line too.

#ifndef OUTFEED_FORMATS_JSON_TEXT_H_
#define OUTFEED_FORMATS_JSON_TEXT_H_

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "rapidjson/fwd.h"

namespace outfeed {

absl::StatusOr<rapidjson::Document> ReadJson(InputFile file, size_t max_bytes);

// The same as strict JSON, for another parser. Everything stays on its line.
absl::StatusOr<std::string> ReadJsonText(InputFile file, size_t max_bytes);

// By key. Of two members with one key, the later counts.
std::map<std::string_view, const rapidjson::Value*> MembersOf(const rapidjson::Value& object);

// Of a number, or of a string that spells one.
std::optional<double> NumberOf(const rapidjson::Value& value);

// For messages: a string in quotes, and otherwise a kind such as "a JSON null".
std::string DescribeJson(const rapidjson::Value& value);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_JSON_TEXT_H_
