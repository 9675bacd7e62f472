#ifndef OUTFEED_FORMATS_LOGS_CELL_LENGTHS_H_
#define OUTFEED_FORMATS_LOGS_CELL_LENGTHS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/strings/ascii.h"

namespace outfeed::logs {

// Judges by the earlier cells of a column whether the one that a file ends in has lost digits.
// Being shorter proves nothing, and then it is whole: an editor often leaves out the last line end.
class CellLengths {
 public:
  void See(std::string_view text) {
    if (text.empty()) has_empty_ = true;
    if (text.empty() || !absl::ascii_isdigit(text.back())) return;
    const size_t decimals = DecimalsOf(text);
    same_decimals_ &= numbers_ == 0 || decimals == decimals_;
    padded_ |= decimals > 1 && text.back() == '0';
    decimals_ = decimals;
    exponent_ = ExponentOf(text);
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
    // What follows 1.5e-05 is not 1.4, though it may be 0.0001.
    if (ExponentOf(text) < exponent_) return !text.starts_with('0') && !text.starts_with("-0");
    return same_decimals_ && padded_ && DecimalsOf(text) < decimals_;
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
  size_t exponent_ = 0;
  size_t latest_ = 0;
  size_t decimals_ = 0;
  bool same_decimals_ = true;
  // Trailing zeros show that the decimals are fixed.
  bool padded_ = false;
  bool has_empty_ = false;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_CELL_LENGTHS_H_
