// The shortest text that ParseNumber reads back bit for bit.

#ifndef OUTFEED_FORMATS_LOGS_EXACT_NUMBER_H_
#define OUTFEED_FORMATS_LOGS_EXACT_NUMBER_H_

#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace outfeed::logs {

// What is not finite is written as pandas and C read it: nan, inf, -inf. A NaN keeps its sign and
// any payload, as in -nan and nan(0x7b).
inline void AppendNumber(double value, std::string& text, std::string_view nan = "nan",
                         std::string_view infinity = "inf") {
  if (std::isfinite(value)) {
    char digits[32];
    const std::string_view number(digits, std::to_chars(digits, std::end(digits), value).ptr);
    text += number;
    // Many readers would take -0 for an integer, and lose its sign.
    if (number == "-0") text += ".0";
    return;
  }
  absl::StrAppend(&text, std::signbit(value) ? "-" : "", std::isnan(value) ? nan : infinity);
  const uint64_t payload = std::bit_cast<uint64_t>(value) & ((uint64_t{1} << 51) - 1);
  if (payload != 0) absl::StrAppend(&text, "(0x", absl::Hex(payload), ")");
}

// JSON has no numbers for "NaN", "Infinity" and "-Infinity", so they become those strings.
inline void AppendJsonNumber(double value, std::string& json) {
  const std::string_view quote = std::isfinite(value) ? "" : "\"";
  json += quote;
  AppendNumber(value, json, "NaN", "Infinity");
  json += quote;
}

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_EXACT_NUMBER_H_
