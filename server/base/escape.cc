#include "server/base/escape.h"

#include <bit>
#include <cstdint>

#include "absl/strings/str_format.h"

namespace outfeed {
namespace {

struct Character {
  uint32_t code = 0;
  // 0 if the bytes are not UTF-8.
  size_t size = 0;
};

Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return {lead, 1};
  const size_t size = std::countl_one(lead);
  if (size < 2 || size > 4 || size > text.size()) return {};
  uint32_t code = lead & (0x7fU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code = code << 6 | (byte & 0x3f);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  if (code < kLeast[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return {};
  return {code, size};
}

// Controls, line and paragraph separators, and the marks that set the direction of text.
bool IsUnsafe(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string EscapeForLog(std::string_view text, LogFormat format) {
  const bool json = format == LogFormat::kJson;
  std::string escaped;
  while (!text.empty()) {
    const auto [code, size] = FirstCharacter(text);
    if (size == 0) {
      absl::StrAppendFormat(&escaped, "%sx%02x", json ? "\\\\" : "\\",
                            static_cast<uint8_t>(text[0]));
    } else if (!IsUnsafe(code)) {
      if (json && (code == '"' || code == '\\')) escaped += '\\';
      escaped += text.substr(0, size);
    } else if (json || size > 1) {
      absl::StrAppendFormat(&escaped, "\\u%04x", code);
    } else {
      absl::StrAppendFormat(&escaped, "\\x%02x", code);
    }
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return escaped;
}

}  // namespace outfeed
