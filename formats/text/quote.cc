#include "formats/text/quote.h"

#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/utf8.h"

namespace outfeed {
namespace {

constexpr size_t kMaxQuotedBytes = 200;

// Controls, line and paragraph separators, and the marks that set the direction of text.
bool IsUnsafe(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text, Escapes escapes) {
  const bool json = escapes == Escapes::kJson;
  std::string shown;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> code = ConsumeCharacter(text);
    if (code && !IsUnsafe(*code)) {
      if ((json || escapes == Escapes::kQuoted) && (code == U'"' || code == U'\\')) shown += '\\';
      shown += before.substr(0, before.size() - text.size());
    } else if (code && (json || *code >= 0x80)) {
      absl::StrAppendFormat(&shown, "\\u%04x", static_cast<uint32_t>(*code));
    } else if ((code == U'\n' || code == U'\t') && escapes != Escapes::kLog) {
      shown += code == U'\n' ? "\\n" : "\\t";
    } else {
      absl::StrAppendFormat(&shown, "%sx%02x", json ? "\\\\" : "\\",
                            static_cast<uint8_t>(before.front()));
    }
  }
  return shown;
}

std::string Quoted(std::string_view text) {
  const std::string_view start = Truncated(text, kMaxQuotedBytes);
  return absl::StrCat("\"", Printable(start, Escapes::kQuoted),
                      start.size() < text.size() ? "...\"" : "\"");
}

}  // namespace outfeed
