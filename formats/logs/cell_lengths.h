#ifndef OUTFEED_FORMATS_LOGS_CELL_LENGTHS_H_
#define OUTFEED_FORMATS_LOGS_CELL_LENGTHS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/strings/ascii.h"

namespace outfeed::logs {

// Judges by the earlier cells of a column whether the one that a file ends in has lost digits.
// Where they prove nothing, it is whole: an editor often leaves out the last line end.
class CellLengths {
 public:
  void See(std::string_view text) {
    if (text.empty()) has_empty_ = true;
    if (text.empty() || !absl::ascii_isdigit(text.back())) return;
    const size_t decimals = DecimalsOf(text);
    same_decimals_ &= numbers_ == 0 || decimals == decimals_;
    padded_ |= decimals > 1 && text.back() == '0';
    decimals_ = decimals;
    fewest_decimals_ = std::min(fewest_decimals_, decimals);
    exponent_ = ExponentOf(text);
    shortest_ = std::min(shortest_, text.size());
    longest_ = std::max(longest_, text.size());
    latest_ = text.size();
    ++numbers_;
  }

  // `counts_up` is for steps and epochs.
  bool LooksCutOff(std::string_view text, bool counts_up) const {
    if (numbers_ == 0) return false;
    if (text.empty()) return !has_empty_;
    if (text.back() == '.' || text.back() == '-') return true;
    if (!absl::ascii_isdigit(text.back())) return false;
    if (counts_up) return text.size() < latest_ && same_decimals_;
    if (ExponentOf(text) < exponent_) return true;
    const size_t decimals = DecimalsOf(text);
    if (same_decimals_ && (padded_ || numbers_ > 2)) return decimals < decimals_;
    if (numbers_ > 1 && decimals < fewest_decimals_ &&
        (decimals == 0 || (fewest_decimals_ > 2 && fewest_decimals_ < 10))) {
      return true;
    }
    // Numbers printed in full differ in length by a digit or two, and times not at all.
    const size_t slack = same_decimals_ && decimals_ == 0 && shortest_ == longest_ ? 0 : 3;
    return numbers_ > 1 && shortest_ >= 10 && text.size() + slack < shortest_;
  }

 private:
  static size_t DecimalsOf(std::string_view text) {
    const auto mark = std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; });
    return mark == text.end() ? 0 : text.end() - mark - 1;
  }

  // Its length.
  static size_t ExponentOf(std::string_view text) {
    return text.end() - std::ranges::find_if(text, [](char c) { return c == 'e' || c == 'E'; });
  }

  uint64_t numbers_ = 0;
  size_t fewest_decimals_ = SIZE_MAX;
  size_t exponent_ = 0;
  size_t shortest_ = SIZE_MAX;
  size_t longest_ = 0;
  size_t latest_ = 0;
  size_t decimals_ = 0;
  bool same_decimals_ = true;
  // Trailing zeros show that the decimals are fixed.
  bool padded_ = false;
  bool has_empty_ = false;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_CELL_LENGTHS_H_
