// JSON as people write and programs dump it: with comments, commas that end a list, and bare NaN
// and infinities, which become strings. Several documents, as in JSON Lines, become one list. See
// text.h for encodings. Every error begins with the file's name, and one of syntax gives the line
// too.

#ifndef OUTFEED_FORMATS_JSON_TEXT_H_
#define OUTFEED_FORMATS_JSON_TEXT_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "nlohmann/json_fwd.hpp"

namespace outfeed {

absl::StatusOr<nlohmann::json> ReadJson(InputFile file, size_t max_bytes);

// The same as strict JSON, for another parser. Everything stays on its line.
absl::StatusOr<std::string> ReadJsonText(InputFile file, size_t max_bytes);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_JSON_TEXT_H_
