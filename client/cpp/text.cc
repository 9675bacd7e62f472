#include "client/cpp/text.h"

#include <bit>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace outfeed {

std::optional<char32_t> ConsumeCharacter(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const size_t following = std::countl_one(lead) - 1;
  if (following < 1 || following > 3 || following > text.size()) return std::nullopt;
  char32_t character = lead & (0x3f >> following);
  for (const char byte : text.substr(0, following)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    character = (character << 6) | (byte & 0x3f);
  }
  constexpr char32_t kLowest[] = {0, 0x80, 0x800, 0x10000};
  const bool surrogate = character >= 0xd800 && character <= 0xdfff;
  if (character < kLowest[following] || character > 0x10ffff || surrogate) return std::nullopt;
  text.remove_prefix(following);
  return character;
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (!ConsumeCharacter(text)) return false;
  }
  return true;
}

bool IsControl(char32_t character) {
  return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
         (character >= 0x2028 && character <= 0x202e) ||
         (character >= 0x2066 && character <= 0x2069);
}

std::string ToUtf8(std::string_view text, size_t max_bytes) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::string_view piece =
        ConsumeCharacter(text) ? before.substr(0, before.size() - text.size()) : "\ufffd";
    if (piece.size() > max_bytes - result.size()) break;
    result += piece;
  }
  return result;
}

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> character = ConsumeCharacter(text);
    if (character && !IsControl(*character)) {
      result += before.substr(0, before.size() - text.size());
    } else if (character == U'\n') {
      result += "\\n";
    } else if (character == U'\t') {
      result += "\\t";
    } else if (character && *character >= 0x80) {
      absl::StrAppendFormat(&result, "\\u%04x", static_cast<uint32_t>(*character));
    } else {
      absl::StrAppendFormat(&result, "\\x%02x", static_cast<uint8_t>(before.front()));
    }
  }
  return result;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 200;
  std::string_view rest = text;
  while (!rest.empty() && text.size() - rest.size() < kLongest) ConsumeCharacter(rest);
  text.remove_suffix(rest.size());
  return absl::StrCat("\"", Printable(text), rest.empty() ? "\"" : "...\"");
}

}  // namespace outfeed
