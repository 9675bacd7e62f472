#include "formats/instant.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"

namespace outfeed {

std::optional<absl::Time> ParseInstant(std::string_view text) {
  if (text.size() < 8 || !std::ranges::all_of(text.substr(0, 4), absl::ascii_isdigit)) {
    return std::nullopt;
  }
  std::string plain(text);
  if (plain.ends_with(" UTC")) plain.resize(plain.size() - 4);
  std::ranges::replace(plain, '/', '-');
  std::ranges::replace(plain, ',', '.');  // As Python's logging writes milliseconds.
  std::ranges::replace(plain, 'T', ' ');
  std::ranges::replace(plain, 't', ' ');
  absl::Time time;
  for (const char* format : {"%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S %Ez", "%Y-%m-%d %H:%M",
                             "%Y-%m-%d %H:%M %Ez", "%Y-%m-%d"}) {
    if (absl::ParseTime(format, plain, &time, nullptr)) return time;
  }
  return std::nullopt;
}

}  // namespace outfeed
