#ifndef OUTFEED_FORMATS_NUMBER_H_
#define OUTFEED_FORMATS_NUMBER_H_

#include <optional>
#include <string_view>

namespace outfeed {

// Reads a number as programs and spreadsheets write one, whatever the locale: with a decimal point
// or a decimal comma, but no thousands separator; and NaN and infinity in their usual spellings
// (nan, -Infinity, .inf, ∞, 1.#INF, -nan(ind)).
std::optional<double> ParseNumber(std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_NUMBER_H_
