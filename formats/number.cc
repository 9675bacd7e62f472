#include "formats/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"

namespace outfeed {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::optional<double> ParsePlain(std::string_view text) {
  double value = 0;
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, value);
  if (error == std::errc::invalid_argument || stop != end) return std::nullopt;
  // This makes an infinity or a zero of what is too large or too small, and keeps a NaN's payload.
  const bool is_read = error == std::errc() && !std::isnan(value);
  if (!is_read && !absl::SimpleAtod(text, &value)) return std::nullopt;
  return value;
}

}  // namespace

std::optional<double> ParseNumber(std::string_view text) {
  if (const std::optional<double> value = ParsePlain(text)) return value;
  const std::string spelled = absl::AsciiStrToLower(
      absl::StrReplaceAll(text, {{",", "."}, {"\u2212", "-"}, {"\u221e", "inf"}}));
  std::string_view rest = absl::StripAsciiWhitespace(spelled);
  const double sign = rest.starts_with('-') ? -1 : 1;
  if (rest.starts_with('-') || rest.starts_with('+')) rest.remove_prefix(1);
  if (rest.starts_with('-')) return std::nullopt;
  if (absl::ConsumePrefix(&rest, "1.#")) {  // Microsoft's C library, which pads with zeros.
    while (rest.ends_with('0')) rest.remove_suffix(1);
    if (rest == "inf") return sign * kInfinity;
    return rest == "ind" || rest == "qnan" || rest == "snan" ? ParsePlain("nan") : std::nullopt;
  }
  if (rest == ".inf" || rest == ".nan") rest.remove_prefix(1);  // YAML's.
  const std::optional<double> magnitude = ParsePlain(rest);
  return magnitude ? std::optional(sign * *magnitude) : std::nullopt;
}

std::optional<std::string> WithoutGrouping(std::string_view text, char decimal_mark) {
  if (text.size() < 5 || !absl::ascii_isdigit(text.back())) return std::nullopt;
  // Spaces of several widths, apostrophes and Arabic's mark. India has groups of two.
  static const RE2 kWithPoint(
      R"(([-+\x{2212}]?)([1-9]\d{0,2}(?:(?:,\d\d)+,\d{3}|(?:[,'_\p{Zs}\x{2019}\x{66c}]\d{3})+))(\.\d+)?)");
  static const RE2 kWithComma(
      R"(([-+\x{2212}]?)([1-9]\d{0,2}(?:[.'_\p{Zs}\x{2019}\x{66c}]\d{3})+)(,\d+)?)");
  std::string sign, whole, fraction;
  if (!RE2::FullMatch(text, decimal_mark == '.' ? kWithPoint : kWithComma, &sign, &whole,
                      &fraction)) {
    return std::nullopt;
  }
  std::erase_if(whole, [](char c) { return !absl::ascii_isdigit(c); });
  return sign + whole + fraction;
}

bool LooksLikeNumber(std::string_view text) {
  return ParseNumber(text) || WithoutGrouping(text, '.') || WithoutGrouping(text, ',');
}

std::optional<std::string> DecimalMark::Check(std::string_view text, double value,
                                              int64_t line_number) {
  const auto mark = std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; });
  if (mark == text.end() || *mark == mark_ || !std::isfinite(value)) return std::nullopt;
  if (mark_ == 0) {
    mark_ = *mark;
    line_number_ = line_number;
    return std::nullopt;
  }
  if (line_number_ == 0) return absl::StrFormat("the decimal mark is given as \"%c\"", mark_);
  return absl::StrFormat(
      "line %d has \"%c\" as its decimal mark; use one mark throughout, and no thousands separator",
      line_number_, mark_);
}

}  // namespace outfeed
