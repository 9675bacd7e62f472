#ifndef OUTFEED_FORMATS_LOGS_SERIES_NAME_H_
#define OUTFEED_FORMATS_LOGS_SERIES_NAME_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "formats/logs/log_sink.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::logs {

// Why no series can have this name, if so.
inline std::optional<std::string> FaultOfName(std::string_view name) {
  if (name.empty()) return "a value has no name";
  if (name.size() > kMaxNameBytes) {
    return absl::StrCat("the name ", Quoted(name), " has ", name.size(),
                        " bytes, past the limit of ", kMaxNameBytes);
  }
  if (IsUtf8(name)) return std::nullopt;
  return absl::StrCat("the name ", Quoted(name), " is not UTF-8 text");
}

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_SERIES_NAME_H_
