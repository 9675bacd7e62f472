#include "server/watchdog/rules/wording.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "formats/text/quote.h"

namespace outfeed::watchdog {

std::string Grouped(int64_t number) {
  std::string text = absl::StrCat(number);
  const size_t first_digit = number < 0 ? 1 : 0;
  for (size_t end = text.size(); end > first_digit + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string Brief(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Inf" : "-Inf";
  const double size = std::abs(number);
  if (size == 0) return "0";
  if (size >= 1e-3 && size < 100) return absl::StrFormat("%.3g", number);
  if (size >= 100 && size < 1e4) return Grouped(std::llround(number));
  const std::string text = absl::StrReplaceAll(absl::StrFormat("%.1e", number), {{".0e", "e"}});
  return absl::StrReplaceAll(text, {{"e+0", "e"}, {"e-0", "e-"}, {"e+", "e"}});
}

std::string Counted(double count, std::string_view noun) {
  return absl::StrCat(count < 1e15 ? Grouped(std::llround(count)) : Brief(count), " ", noun,
                      std::round(count) == 1 ? "" : "s");
}

std::string Lasting(absl::Duration duration) {
  if (duration < absl::Minutes(2)) return Counted(absl::ToDoubleSeconds(duration), "second");
  if (duration < absl::Hours(2)) return Counted(absl::ToDoubleMinutes(duration), "minute");
  return Counted(absl::ToDoubleHours(duration), "hour");
}

std::string EndOfRange(DType dtype) {
  const double largest = LargestValue(dtype);
  return absl::StrCat(DTypeName(dtype), " ends at ",
                      largest < 1e6 ? Grouped(std::llround(largest)) : Brief(largest));
}

std::string Shown(std::string_view name) {
  constexpr size_t kMaxBytes = 200;
  const bool plain = name.size() <= kMaxBytes && std::ranges::none_of(name, absl::ascii_iscntrl);
  return plain ? std::string(name) : Quoted(name);
}

std::string Place(int64_t step, uint32_t rank) {
  return absl::StrCat("at step ", Grouped(step), " on rank ", rank);
}

}  // namespace outfeed::watchdog
