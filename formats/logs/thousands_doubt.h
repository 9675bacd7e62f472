#ifndef OUTFEED_FORMATS_LOGS_THOUSANDS_DOUBT_H_
#define OUTFEED_FORMATS_LOGS_THOUSANDS_DOUBT_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "formats/number.h"

namespace outfeed::logs {

// Finds the numbers of a log that may have thousands separators. "1,000" is 1 only in a log where
// a number such as "0,5" shows that the comma is the decimal mark.
class ThousandsDoubt {
 public:
  // Programs write "1.000" for 1, so that is doubted only with `points_may_group`.
  void See(std::string_view text, bool points_may_group, absl::FunctionRef<std::string()> place) {
    const auto mark = std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; });
    Mark* own = mark == text.end() ? nullptr : *mark == '.' ? &point_ : &comma_;
    // So that the usual number is not parsed again.
    const auto is_usual = [&](char c) { return absl::ascii_isdigit(c) || c == '-' || c == 'e'; };
    if (std::all_of(text.begin(), mark, is_usual) &&
        (own == nullptr || (own->is_decimal && std::all_of(mark + 1, text.end(), is_usual)))) {
      return;
    }
    const bool is_number = ParseNumber(text).has_value();
    const bool by_point = WithoutGrouping(text, '.').has_value();
    const bool by_comma = WithoutGrouping(text, ',').has_value();
    if (by_point && point_.first_grouped.empty()) point_.first_grouped = place();
    if (by_comma && comma_.first_grouped.empty() &&
        (!is_number || points_may_group || comma_.is_decimal)) {
      comma_.first_grouped = place();
    }
    if (own != nullptr && is_number && !by_point && !by_comma) own->is_decimal = true;
  }

  absl::Status Check() const {
    const bool by_point = !point_.first_grouped.empty() && !comma_.is_decimal;
    if (!by_point && (comma_.first_grouped.empty() || point_.is_decimal)) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        (by_point ? point_ : comma_).first_grouped,
        ", which may have a thousands separator; give --decimal-mark point if the log writes "
        "numbers as 1,234.5, or --decimal-mark comma if as 1.234,5"));
  }

 private:
  struct Mark {
    // A number can only be read with this as its decimal mark.
    bool is_decimal = false;
    // The first cell that has thousands separators, if this is the decimal mark.
    std::string first_grouped;
  };

  Mark point_;
  Mark comma_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_THOUSANDS_DOUBT_H_
