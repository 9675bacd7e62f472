#include "formats/spreadsheet_text.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace outfeed {
namespace {

constexpr std::string_view kZeroByte("\0", 1);
constexpr std::string_view kEscapesFollow = "'\\";

std::string_view Without(std::string_view leading, std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(leading), text.size()));
}

bool NeedsApostrophe(std::string_view text) {
  const std::string_view rest = Without("'", text);
  if (rest.starts_with('\t') || (rest.starts_with('\\') && text.starts_with('\''))) return true;
  // East Asian versions of Excel take the full-width signs too.
  constexpr std::string_view kSigns[] = {"=",      "+",      "-",      "@",
                                         "\uff1d", "\uff0b", "\uff0d", "\uff20"};
  const std::string_view start = Without(" \t\n", rest);
  return std::ranges::any_of(kSigns,
                             [&](std::string_view sign) { return start.starts_with(sign); });
}

}  // namespace

std::string EscapeForSpreadsheets(std::string_view text) {
  if (absl::StrContains(text, '\r') || absl::StrContains(text, '\0') ||
      absl::StrContains(text, "\n\ufeff")) {
    return absl::StrCat(
        kEscapesFollow,
        absl::StrReplaceAll(text,
                            {{"\\", "\\\\"}, {"\r", "\\r"}, {"\n", "\\n"}, {kZeroByte, "\\0"}}));
  }
  return absl::StrCat(NeedsApostrophe(text) ? "'" : "", text);
}

std::string UnescapeFromSpreadsheets(std::string_view text) {
  if (text.starts_with(kEscapesFollow)) {
    return absl::StrReplaceAll(text.substr(kEscapesFollow.size()),
                               {{"\\\\", "\\"}, {"\\r", "\r"}, {"\\n", "\n"}, {"\\0", kZeroByte}});
  }
  if (text.starts_with('\'') && NeedsApostrophe(text.substr(1))) text.remove_prefix(1);
  return std::string(text);
}

}  // namespace outfeed
