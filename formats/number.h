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

// The digits of a number whose thousands are set apart, as in 1,234.5, 1.234,5, 1 234 and 1'234.
// Nothing if `text` is no such number when `decimal_mark` is its decimal mark.
std::optional<std::string> WithoutGrouping(std::string_view text, char decimal_mark);

// Whether it is a number in some locale.
bool LooksLikeNumber(std::string_view text);

// Holds a file to decimal points or to decimal commas. Where it has both, one of them may well
// separate thousands.
class DecimalMark {
 public:
  // Without a mark, the first number that has one decides.
  explicit DecimalMark(char mark = 0) : mark_(mark) {}

  // Takes note of `text`, which was read as `value`. If it conflicts, says with what.
  std::optional<std::string> Check(std::string_view text, double value, int64_t line_number);

 private:
  char mark_;
  int64_t line_number_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_NUMBER_H_
