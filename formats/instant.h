#ifndef OUTFEED_FORMATS_INSTANT_H_
#define OUTFEED_FORMATS_INSTANT_H_

#include <optional>
#include <string_view>

#include "absl/time/time.h"

namespace outfeed {

// Reads a date that begins with its year, with an optional time and zone: 2026-01-31,
// 2026/01/31 14:05, 2026-01-31T15:05:09.25+01:00. Without a zone it is UTC, whatever TZ says.
std::optional<absl::Time> ParseInstant(std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_INSTANT_H_
