#ifndef OUTFEED_FORMATS_NUMBER_H_
#define OUTFEED_FORMATS_NUMBER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outfeed {

// Reads a number as programs and spreadsheets write one, whatever the locale: with a decimal point
// or a decimal comma, but no thousands separator; and NaN and infinity in their usual spellings
// (nan, -Infinity, .inf, ∞, 1.#INF, -nan(ind)).
std::optional<double> ParseNumber(std::string_view text);

// Holds a file to decimal points or to decimal commas. Where it has both, one of them may well
// separate thousands.
class DecimalMark {
 public:
  // Takes note of `text`, which was read as `value`. If it conflicts, says with what.
  std::optional<std::string> Check(std::string_view text, double value, int64_t line_number);

 private:
  char mark_ = 0;
  int64_t line_number_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_NUMBER_H_
